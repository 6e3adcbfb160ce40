"""Each of real Caffe and pycaffe-lite takes up the other's snapshots."""

from itertools import product

import pytest

import pycaffe_lite as caffe
from tests.parity.cases.solvers import NET, POLICIES, RULES, prepare, settings
from tests.parity.probes import probe
from tests.support import assert_close

# Six steps use up the database exactly, so it does not matter that Caffe restarts its data.
HALF = 6


@pytest.mark.parametrize(("kind", "suffix"), [("BINARYPROTO", ""), ("HDF5", ".h5")])
@pytest.mark.parametrize("we_start", [True, False])
def test_resuming_ends_where_caffes_unbroken_run_does(we_start, kind, suffix, real_caffe):
    prepare()
    whole, first, second = [], [], []
    for number, choice in enumerate(product(RULES, ("L1", "L2"), POLICIES)):
        saving = f'snapshot_prefix: "{number}" snapshot_format: {kind}'
        case = {"net": NET, "solver": f"{settings(*choice)} {saving}"}
        whole.append({**case, "steps": 2 * HALF})
        first.append({**case, "steps": HALF, "snapshot": True})
        second.append(
            {**case, "steps": HALF, "restore": f"{number}_iter_{HALF}.solverstate{suffix}"}
        )

    def theirs(cases):
        return [results for _, results in real_caffe.probe(cases)]

    def ours(cases):
        return [probe(caffe, case) for case in cases]

    starter, finisher = (ours, theirs) if we_start else (theirs, ours)
    starter(first)
    for case, found, expected in zip(second, finisher(second), theirs(whole), strict=True):
        for name, values in expected.items():
            assert_close(found[name], values, 1e-5, f"{name} in {case['solver']}")
