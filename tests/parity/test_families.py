"""Every family of cases, against its recording and against real Caffe."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.parity.families import FAMILIES, LIVE_CASES
from tests.parity.probes import probe
from tests.parity.real_caffe import read_results
from tests.support import assert_close

LAYER_TOLERANCE, SOLVER_TOLERANCE = 1e-4, 1e-5

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


def assert_same_as_caffe(pairs):
    assert pairs
    for case, expected in pairs:
        found = probe(caffe, case)
        assert found.keys() == expected.keys(), case
        tolerance = SOLVER_TOLERANCE if "solver" in case else LAYER_TOLERANCE
        for name, values in expected.items():
            if values.dtype.kind == "U" or case.get("exact"):
                np.testing.assert_array_equal(found[name], values, f"{name} in {case}")
            else:
                assert_close(found[name], values, tolerance, f"{name} in {case}")


@each_family
def test_recorded(family, backend):
    family.prepare()
    assert_same_as_caffe(read_results(family.recording))


@pytest.fixture(scope="module")
def live_results():
    return {}


@each_family
def test_live(family, backend, real_caffe, live_results):
    family.prepare()
    if family.name not in live_results:
        live_results[family.name] = real_caffe.probe(family.cases(LIVE_CASES))
    assert_same_as_caffe(live_results[family.name])
