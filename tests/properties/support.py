"""What all the property tests need."""

import os
import random
from math import sqrt

import numpy as np
import pytest

from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.solver import Solver

SOLVER = {"base_lr": 0.002, "momentum": 0.5, "lr_policy": "fixed"}


def streams(count):
    """The same ones on each run. PROPERTY_EFFORT multiplies their number."""
    return map(random.Random, range(count * int(os.environ.get("PROPERTY_EFFORT", "1"))))


def seeded(count):
    """Runs a test that many times, each with its own random stream `r`."""
    return pytest.mark.parametrize(
        "r", [pytest.param(r, id=str(n)) for n, r in enumerate(streams(count))]
    )


def trained(sketch):
    return _with_weights(Net.from_spec(sketch.spec))


def solver_of(sketch):
    solver = Solver(pb.SolverParameter(net_param=sketch.spec, **SOLVER))
    _with_weights(solver.net)
    return solver


def _with_weights(net):
    """They keep its values near 1. Python holds none of its blobs afterwards."""
    generator = np.random.default_rng(0)
    for parameter in net.parameters:
        _, before, _, after = parameter.unit_shape
        shape, kind = parameter.blob.shape, parameter.owner.type
        if kind in ("BatchNorm", "BN", "BatchNormScale"):
            values = generator.uniform(0.5, 1.5, shape)
        else:
            values = generator.standard_normal(shape) / sqrt(before * after)
        parameter.blob.values.assign(np.asarray(values, np.float32))
    return net
