"""What the examples share: the MNIST sample in the package, and a small net."""

from pathlib import Path

import numpy as np
import pycaffe_lite as caffe
from pycaffe_lite import layers as L
from pycaffe_lite.data import mnist
from pycaffe_lite.proto import caffe_pb2

XAVIER = dict(type="xavier")


def load():
    """The training and the test set, each as (N, 1, 28, 28) images from 0 to 1 and labels."""
    return [
        (digits.images.reshape(-1, 1, 28, 28) / np.float32(256), digits.labels)
        for digits in mnist.read_folder(mnist.SAMPLE)
    ]


def from_memory():
    n = caffe.NetSpec()
    n.data, n.label = L.MemoryData(batch_size=50, channels=1, height=28, width=28, ntop=2)
    return n


def add_body(n, lr_mult=1):
    """From `data` to 16 x 6 x 6 features."""
    learning = dict(weight_filler=XAVIER, param=[dict(lr_mult=lr_mult)] * 2)
    n.conv = L.Convolution(n.data, num_output=16, kernel_size=5, **learning)
    n.relu = L.ReLU(n.conv, in_place=True)
    n.pool = L.Pooling(n.relu, kernel_size=4, stride=4)
    return n.pool


def save(name, message):
    Path(name).write_text(str(message))
    return name


def train(n, images, labels, weights=None):
    settings = caffe_pb2.SolverParameter(
        net_param=n.to_proto(), lr_policy="fixed", base_lr=0.05, momentum=0.9, random_seed=1
    )
    solver = caffe.SGDSolver(save("solver.prototxt", settings))
    if weights:
        solver.net.copy_from(weights)
    feed(solver.net, images, labels)
    solver.step(200)
    return solver.net


def accuracy(net, scores, images, labels):
    batches = [net.forward([scores])[scores].argmax(1) for _ in range(feed(net, images, labels))]
    guesses = np.concatenate(batches)
    return np.mean(guesses == labels[: len(guesses)])


def feed(net, images, labels):
    """MemoryData takes whole batches. Returns how many there are."""
    size = net.blobs["data"].num
    count = len(images) // size
    net.set_input_arrays(images[: count * size], labels[: count * size])
    return count
