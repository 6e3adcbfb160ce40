"""`shrink` keeps the function of a random net in which random units have died."""

import re
from random import Random

import numpy as np

import pycaffe_lite as caffe
from tests.properties import blocks
from tests.properties.nets import random_net
from tests.properties.probes import infer
from tests.properties.support import assert_same_outputs, noise, outputs_of, seeded, seeds, trained

# More of the layers that a cut can be carried through.
BLOCKS = blocks.BLOCKS + blocks.BEYOND_CAFFE + [blocks.inception, blocks.pooling] * 3


def pruned(sketch, seed):
    """Zeros filters and rows, the weights that read a channel, and scales."""
    net, random = trained(sketch), np.random.default_rng(seed)
    for parameter in net.parameters:
        kind, w = parameter.owner.type, parameter.blob.data
        if kind == "Scale" or (kind in ("Convolution", "InnerProduct") and w.ndim == 1):
            w *= random.random(w.shape) < 0.7
        elif kind in ("Convolution", "InnerProduct"):
            w[random.random(len(w)) < 0.3] = 0
            w[:, random.random(w.shape[1]) < 0.2] = 0
    return net


def shrinkable(r, **wishes):
    sketch = random_net(r, deployed=True, **wishes)
    for name in list(sketch.unread):  # An output keeps its channels, so each gets a reader.
        sketch.attempt(lambda s, r, _, x=name: blocks.linear_run(s, r, x), r)
    if not re.search('"(Convolution|InnerProduct)"', sketch.text):
        blocks.dense_run(sketch, r, sketch.unread[0])
    return sketch, r.randrange(1000)


@seeded(50)
def test_a_shrunk_net_computes_the_same(r):
    sketch, seed = shrinkable(r, blocks=BLOCKS)
    report = caffe.shrink(pruned(sketch, seed), "small")
    for shape in (sketch.shapes["x"], sketch.other_input_shape(r)):
        small, x = caffe.Net("small.prototxt", caffe.TEST), 3 * noise(r, shape)
        small.copy_from("small.caffemodel", complete=True)
        expected = outputs_of(pruned(sketch, seed), x)
        assert_same_outputs(outputs_of(small, x), expected, f"{sketch}at {shape}")

    # A dead unit that is still there must have its reason.
    for name, counts in caffe.measure_sparsity(small).layers.items():
        if name in report.widths:
            assert counts.dead_units <= report.kept.get(name, [0])[0], f"{name} in {sketch}"


def test_real_caffe_computes_the_same_with_it(real_caffe):
    cases, originals, cut = [], [], 0
    for number in seeds(10):
        sketch, seed = shrinkable(r := Random(number), plain=True)
        report = caffe.shrink(pruned(sketch, seed), f"small{number}")
        cut += sum(before - after for before, after in report.widths.values())
        x = noise(r, sketch.shapes["x"])
        cases.append({"model": str(report.model), "weights": str(report.weights), "x": x.tolist()})
        originals.append((outputs_of(pruned(sketch, seed), x), sketch))
    assert cut > len(cases)
    for found, original in zip(real_caffe.call(infer, cases), originals, strict=True):
        assert_same_outputs(found or {}, *original)
