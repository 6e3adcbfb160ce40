"""Shorthand for writing nets, solvers and their data in tests."""

import os
from pathlib import Path

import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record

ROOT = Path(__file__).parents[1]


def needs_unix(feature):
    import pytest  # The benchmarks use this file without it.

    return pytest.mark.skipif(os.name == "nt", reason=f"needs {feature}")


def layer(kind, bottoms, tops, settings="", name=None):
    """`bottoms` and `tops` are space-separated. The layer takes its first top's name."""
    links = [f'bottom: "{blob}"' for blob in bottoms.split()]
    links += [f'top: "{blob}"' for blob in tops.split()]
    if name is None:
        name = tops.split()[0] if tops and tops.split()[0] not in bottoms.split() else kind.lower()
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(links)} {settings} }}\n'


def inputs(**shapes):
    dims = " ".join(f"shape {{ dim: {list(shape)} }}" for shape in shapes.values())
    return layer("Input", "", " ".join(shapes), f"input_param {{ {dims} }}", name="input")


XAVIER = 'weight_filler { type: "xavier" } bias_filler { type: "uniform" min: -0.1 max: 0.1 }'


def dense(bottom, top, outputs, settings="", name=None):
    settings += f" inner_product_param {{ num_output: {outputs} {XAVIER} }}"
    return layer("InnerProduct", bottom, top, settings, name)


def conv(bottom, top, outputs, geometry="kernel_size: 3", settings="", name=None):
    settings += f" convolution_param {{ num_output: {outputs} {geometry} {XAVIER} }}"
    return layer("Convolution", bottom, top, settings, name)


def data(source="digits", batch=4, transform="scale: 0.004", settings="", backend="LMDB"):
    settings += f' data_param {{ source: "{source}" backend: {backend} batch_size: {batch} }}'
    return layer("Data", "", "data label", f"{settings} transform_param {{ {transform} }}")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def make_net(text, phase=caffe.TRAIN, **options):
    return caffe.Net(write("net.prototxt", text), phase, **options)


def make_solver(net, settings):
    write("net.prototxt", net)
    return caffe.get_solver(write("solver.prototxt", f'net: "net.prototxt"\n{settings}'))


def write_digits(path="digits", count=23, shape=(2, 7, 6), classes=3, backend="lmdb"):
    """A database of random images, which is returned too."""
    random = np.random.RandomState(0)
    images = random.randint(0, 256, (count, *shape)).astype(np.uint8)
    labels = random.randint(0, classes, count)
    records = map(encode_record, images, labels.tolist())
    write_database(path, ((b"%08d" % i, record) for i, record in enumerate(records)), backend)
    return images, labels


def randomize(blobs, seed=0):
    random = np.random.RandomState(seed)
    for blob in blobs:
        blob.data[...] = random.standard_normal(blob.shape)


def weights_of(net):
    return [blob.data.copy() for blobs in net.params.values() for blob in blobs]


def assert_close(found, expected, tolerance, what=""):
    """The largest difference, relative to the largest expected value."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, what
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, 0, tolerance * scale, equal_nan=False, err_msg=what)
