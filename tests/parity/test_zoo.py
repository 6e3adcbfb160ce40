"""Published models. Real Caffe decides which files count: those that it takes, we must."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.roles import Role
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.graph import Graph
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, read_message, read_weights
from pycaffe_lite.schema.text import read_net, read_solver, write_prototxt
from tests.export.support import run_in_opencv
from tests.parity import zoo_probes
from tests.support import assert_close


def check_each(check, pairs):
    """Calls `check` on each case that Caffe took, and reports all the failures together."""
    taken, failures = [(case, theirs) for case, theirs in pairs if theirs is not None], []
    assert taken
    for case, theirs in taken:
        try:
            check(case, theirs)
        except (AssertionError, caffe.CaffeError) as error:
            failures.append(f"{case}: {error}")
    assert not failures, "\n\n".join(failures)


def test_we_have_every_layer_type(real_caffe):
    (theirs,) = real_caffe.call(zoo_probes.layer_types, [{}])
    assert "Convolution" in theirs["types"]
    assert set(theirs["types"].tolist()) <= set(caffe.layer_type_list())


def upgraded_by_caffe(kind, zoo, real_caffe):
    """Each file that Caffe parses as this kind, with the file that Caffe rewrites it as."""
    for number, path in enumerate(sorted(zoo.rglob("*.prototxt"))):
        rewritten = Path(f"{kind}_{number}.prototxt")
        if real_caffe.attempt(f"upgrade_{kind}_proto_text", path, rewritten).returncode == 0:
            yield path, rewritten


@pytest.mark.parametrize(("kind", "read"), [("net", read_net), ("solver", read_solver)])
def test_definitions_mean_what_they_do_to_caffe(kind, read, zoo, real_caffe):
    def check(path, rewritten):
        assert read(path) == read(rewritten)

    check_each(check, upgraded_by_caffe(kind, zoo, real_caffe))


@pytest.mark.parametrize("suffix", ["caffemodel", "binaryproto"])
def test_weights_and_means_hold_what_they_do_for_caffe(suffix, zoo, real_caffe):
    def check(case, theirs):
        path = case["file"]
        if suffix == "caffemodel":
            ours = [array for arrays in read_weights(path).values() for array in arrays.values()]
        else:
            ours = [decode_array(read_message(path, pb.BlobProto(), suffix), path)]
        np.testing.assert_equal([array.values for array in ours], list(theirs.values()))

    cases = [{"file": str(path)} for path in sorted(zoo.rglob(f"*.{suffix}"))]
    check_each(check, zip(cases, real_caffe.call(zoo_probes.stored_arrays, cases), strict=True))


def is_deploy_net(path):
    return any(layer.type in ("Input", "MemoryData") for layer in read_net(path).layer)


def edited(path, edit):
    """The path of a copy of a net, with `edit` applied to each of its layers."""
    spec, copy = read_net(path), "_".join([edit.__name__, *Path(path).parts[-2:]])
    for layer in spec.layer:
        edit(layer)
    write_prototxt(copy, spec)
    return copy


def cifar_input(layer):
    if layer.type == "Data":
        layer.type = "Input"
        for sizes in ([1, 3, 32, 32], [1]):
            layer.input_param.shape.add(dim=sizes)


def smaller_images(layer):
    for shape in layer.input_param.shape:
        shape.dim[2:] = [-(-side // 3) for side in shape.dim[2:]]


def check_export(net, case, theirs):
    """The export against real Caffe. `net` has just run on the same input."""
    computed = {
        y.name
        for op in Graph(net.spec.layer).ops
        if op.bottoms and not op.is_a(Role.SCORER)
        for y in op.tops
    }
    names = [name for name in sorted(computed) if f"blob {name}" in theirs]
    report = caffe.export_onnx(net, "net.onnx", outputs=names)
    zoo_probes._feed(net, np.random.default_rng(0), case.get("one_image"))
    net.run_forward(0, 0)  # MemoryData delivers its batch.
    feed = {name: net.blobs[name].data for name in report.inputs}
    results = {
        "ONNX Runtime": open_session("net.onnx").run(names, feed),
        "OpenCV": run_in_opencv("net.onnx", feed, names),
    }
    for runtime, arrays in results.items():
        for name, found in zip(names, arrays, strict=True):
            assert_close(found, theirs[f"blob {name}"], 1e-4, f"{name} in {runtime}")


def test_outputs_and_exports(zoo, real_caffe):
    """Each net runs in the first of four ways that Caffe takes: trained, then cheapest first."""

    def check(case, theirs):
        def keep(*arguments):
            nets.append(caffe.Net(*arguments, fork="bvlc"))
            return nets[0]

        nets, gains = [], {"gains": theirs.pop("gains")} if "gains" in theirs else {}
        ours = zoo_probes.outputs(SimpleNamespace(Net=keep, TEST=caffe.TEST), case | gains)
        assert ours.keys() == theirs.keys()
        for name, values in theirs.items():
            assert values.size == 1 or np.ptp(values) > 0.01 * abs(values).max(), f"{name} is flat"
            assert_close(ours[name], values, 1e-4, name)
        check_export(nets[0], case, theirs)

    def trained(path, deploy):
        net = str(path) if deploy else edited(path, cifar_input)
        files = sorted(path.parent.glob("*.caffemodel*"))
        return [{"net": net, "weights": str(file), "one_image": True} for file in files]

    def one_image(path, deploy):
        return [{"net": str(path), "one_image": True}] * deploy

    def fixed_batch(path, deploy):
        return [{"net": edited(path, smaller_images)}] if deploy else []

    def as_it_is(path, deploy):
        return [{"net": str(path)}] * deploy

    nets = upgraded_by_caffe("net", zoo, real_caffe)
    waiting, pairs = {path: is_deploy_net(rewritten) for path, rewritten in nets}, []
    for way in (trained, one_image, fixed_batch, as_it_is):
        tries = [(path, case) for path, deploy in waiting.items() for case in way(path, deploy)]
        results = real_caffe.call(zoo_probes.outputs, [case for _, case in tries])
        for (path, case), theirs in zip(tries, results, strict=True):
            if theirs is not None:
                pairs.append((case, theirs))
                waiting.pop(path, None)
    assert {"gains" in theirs for _, theirs in pairs} == {True, False}
    check_each(check, pairs)
