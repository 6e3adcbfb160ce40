"""A random net is the same net after a trip through each kind of file."""

import re

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from tests.properties.nets import random_net
from tests.properties.support import assert_same_outputs, noise, outputs_of, seeded, trained
from tests.support import weights_of, write


@seeded(15)
@pytest.mark.parametrize("save", [caffe.Net.save, caffe.Net.save_hdf5])
def test_text_and_weights_give_the_same_bits(r, save):
    sketch = random_net(r)
    net = trained(sketch)
    save(net, "weights")
    # What is read and upgraded must not change when it is written and read again.
    first = read_net(write("first.prototxt", sketch.text))
    assert read_net(write("second.prototxt", str(first))) == first
    assert pb.NetParameter.FromString(first.SerializeToString()) == first

    loaded = caffe.Net("second.prototxt", sketch.phase)
    loaded.copy_from("weights", complete=True)
    for found, expected in zip(weights_of(loaded), weights_of(net), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    x, results = noise(r, sketch.shapes["x"]), []
    for each in (net, loaded):
        caffe.set_random_seed(1)
        results.append(outputs_of(each, x))
    np.testing.assert_equal(*results)


def has_signal(sketch, r):
    """Export refuses a net if all that it has to compare is zeros, or their rounding."""
    outputs_of(net := trained(sketch), noise(r, (1, *sketch.shapes["x"][1:])))
    return all(abs(blob.data).max() > 1e-4 for blob in net.blobs.values())


@seeded(40)
def test_an_export_computes_the_net_at_sizes_that_its_check_never_saw(r):
    sketches = (random_net(r, deployed=True) for _ in range(20))
    sketch = next(each for each in sketches if has_signal(each, r))
    net, shapes = trained(sketch), [sketch.other_input_shape(r) for _ in range(3)]
    try:
        report = caffe.export_onnx(net, "net.onnx", dynamic=True)
    except caffe.errors.ExportError as error:
        assert re.search("not fully convolutional|cannot take every size", str(error)), sketch
        report = caffe.export_onnx(net, "net.onnx")
    session, dims = open_session("net.onnx"), report.inputs["x"]
    names = [output.name for output in session.get_outputs()]
    for shape in (sketch.shapes["x"], *shapes):
        if all(isinstance(dim, str) or dim == n for dim, n in zip(dims, shape, strict=True)):
            found = dict(zip(names, session.run(None, {"x": (x := noise(r, shape))}), strict=True))
            assert_same_outputs(found, outputs_of(trained(sketch), x), f"{sketch}at {shape}")
