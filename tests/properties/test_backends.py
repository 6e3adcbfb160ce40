"""Every backend gives every blob, gradient and parameter gradient, whatever Python does between."""

from random import Random

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.schema import messages as pb
from tests import strict_device
from tests.properties.oracle import Oracle
from tests.properties.probes import play, play_files
from tests.properties.support import SOLVER, seeded, seeds, solver_of, trained
from tests.support import write


@seeded(100)
def test_the_backends_agree(r):
    oracle, keeps_views = Oracle(r), r.random() < 0.5
    for name in backends.CPU_BACKENDS:
        with backends.using(backends.cpu_backend(name)):
            found = play(
                caffe, solver_of(oracle.sketch), oracle.case | {"keeps_views": keeps_views}
            )
        oracle.assert_agrees(found, f"{name} ({keeps_views=})")
    # As in Caffe, a device's results reach only the arrays that are fetched after a pass.
    with backends.using(Backend(strict_device.xp)):
        oracle.assert_agrees(play(caffe, solver_of(oracle.sketch), oracle.case), "device")


@seeded(60)
def test_a_compiled_plan_agrees(r):
    oracle = Oracle(r, deployed=True)
    for keeps_views in (False, True):
        found = play(caffe, solver_of(oracle.sketch), oracle.case | {"keeps_views": keeps_views})
        oracle.assert_agrees(found, f"the plan ({keeps_views=})")


def test_real_caffe_agrees(real_caffe):
    oracles, cases = [Oracle(Random(seed), plain=True) for seed in seeds(15)], []
    for number, oracle in enumerate(oracles):
        files = {"solver": f"{number}.prototxt", "weights": f"{number}.caffemodel"}
        solver = pb.SolverParameter(net_param=oracle.sketch.spec, solver_mode="CPU", **SOLVER)
        write(files["solver"], str(solver))
        trained(oracle.sketch).save(files["weights"])
        cases.append(oracle.case | files)
    for oracle, found in zip(oracles, real_caffe.call(play_files, cases), strict=True):
        assert found is not None, f"real Caffe refuses {oracle.sketch}"
        oracle.assert_agrees(found, "real Caffe")
