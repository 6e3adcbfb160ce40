"""What the examples share: the MNIST sample in the package, and a small net."""

import numpy as np
import pycaffe_lite as caffe
from pycaffe_lite import layers as L
from pycaffe_lite.data import mnist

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


def train(n, images, labels, weights=None):
    solver = caffe.get_solver(n, base_lr=0.05, momentum=0.9, random_seed=1, weights=weights)
    solver.net.set_input_arrays(images, labels)
    solver.step(200)
    return solver.net


def accuracy(net, scores, images, labels):
    net.set_input_arrays(images, labels)
    starts = range(0, len(images), net.blobs["data"].num)
    guesses = np.concatenate([net.forward([scores])[scores].argmax(1) for _ in starts])
    return np.mean(guesses[: len(labels)] == labels)  # The last batch wraps round to the start.
