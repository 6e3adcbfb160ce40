"""What all the property tests need."""

import os
from math import sqrt

import numpy as np
import pytest

from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.solver import Solver

SOLVER = {"base_lr": 0.002, "momentum": 0.5, "lr_policy": "fixed"}


def seeds(count):
    """PROPERTY_EFFORT multiplies their number."""
    return range(count * int(os.environ.get("PROPERTY_EFFORT", "1")))


def seeded(count):
    """Runs a test that many times, each with its own random stream `r`."""
    return pytest.mark.parametrize("r", seeds(count), indirect=True)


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
        if kind in ("BatchNorm", "BN"):
            values = generator.uniform(0.5, 1.5, shape)
        else:
            values = generator.standard_normal(shape) / sqrt(before * after)
        parameter.blob.values.assign(np.asarray(values, np.float32))
    return net


def outputs_of(net, x):
    net.blobs["x"].reshape(*x.shape)
    return {name: values.copy() for name, values in net.forward(x=x).items()}


def noise(r, shape):
    return np.random.default_rng(r.randrange(1000)).standard_normal(shape, np.float32)


def magnitude(values):
    """Values start near 1, so smaller ones may be what is left when those cancel."""
    return max(1, np.abs(values).max(initial=0))


def assert_same_outputs(found, expected, sketch):
    """To the 1e-4 that export and shrink promise."""
    assert found.keys() == expected.keys(), sketch
    for name, values in expected.items():
        assert found[name].shape == values.shape, f"{name} in {sketch}"
        error = np.abs(found[name] - values).max() / magnitude(values)
        assert error <= 1e-4, f"{name} is off by {error:.2g} in {sketch}"
