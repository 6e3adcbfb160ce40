"""Nets that real forks ran: each folder of FORK_CASES has one, with its inputs and results."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np

import pycaffe_lite as caffe
from tests.support import assert_close


def recorded(folder):
    """The arrays of `values.npz`, by their kind ("in", "out", "diff"...) and then by name."""
    kinds = {"in": {}, "out": {}, "top_diff": {}, "diff": {}, "param_diff": {}}
    with np.load(folder / "values.npz") as arrays:
        for key, array in arrays.items():
            kind, name = key.split(":", 1)
            kinds.setdefault(kind, {})[name] = array
    return kinds


def recorded_net(folder, **options):
    with chdir(folder):
        phase = getattr(caffe, json.loads(Path("case.json").read_text())["phase"])
        weights = next(Path().glob("weights.caffemodel"), None)
        return caffe.Net("net.prototxt", phase, weights=weights, **options)


def assert_as_recorded(folder, *, gradients=True, **options):
    """One forward pass and one backward."""
    net, expected = recorded_net(folder, **options), recorded(folder)
    for name, values in expected["in"].items():
        net.blobs[name].data[...] = values
    net.forward()
    assert expected["out"]
    for name, values in expected["out"].items():
        assert_close(net.blobs[name].data, values, 1e-4, name)
    if not (gradients and (expected["diff"] or expected["param_diff"])):
        return
    for name, values in expected["top_diff"].items():
        net.blobs[name].diff[...] = values
    net.backward()
    for name, values in expected["diff"].items():
        assert_close(net.blobs[name].diff, values, 1e-4, f"the gradient of {name}")
    for key, values in expected["param_diff"].items():
        name, index = key.rsplit(":", 1)
        assert_close(net.params[name][int(index)].diff, values, 1e-4, f"the gradient of {key}")
