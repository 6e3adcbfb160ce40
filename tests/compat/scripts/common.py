"""Each script here knows only pycaffe. It saves what it sees in the file that it is given."""

import atexit
import sys
from pathlib import Path

import caffe
import numpy as np
from caffe import layers as L

random = np.random.RandomState(0)
_seen = {}
atexit.register(lambda: np.savez(sys.argv[1], **_seen))


def see(name, value):
    if isinstance(value, dict):
        for key, item in value.items():
            see(f"{name} {key}", item)
    else:
        assert name not in _seen, name
        _seen[name] = np.array(value)


def write(name, content):
    Path(name).write_text(str(content))
    return name


def given(*shape):
    return L.Input(shape=dict(dim=list(shape)))


def randomize(net):
    for blobs in net.params.values():
        for blob in blobs:
            blob.data[...] = 0.3 * random.randn(*blob.shape)
    return net


def build(spec, extra="force_backward: true\n", name="net.prototxt"):
    return randomize(caffe.Net(write(name, extra + str(spec.to_proto())), caffe.TEST))


def see_net(name, net):
    see(f"{name} data", {key: blob.data for key, blob in net.blobs.items()})
    for key, blobs in net.params.items():
        see(f"{name} {key}", {i: [blob.data, blob.diff] for i, blob in enumerate(blobs)})


def small_net(data):
    n = caffe.NetSpec()
    n.data = data
    n.conv = L.Convolution(n.data, num_output=5, kernel_size=3, pad=1)
    n.relu = L.ReLU(n.conv, in_place=True)
    n.pool = L.Pooling(n.relu, kernel_size=2, stride=2)
    n.fc = L.InnerProduct(n.pool, num_output=4)
    n.prob = L.Softmax(n.fc)
    return n
