import caffe
import numpy as np


class Source(caffe.Layer):
    """Its batches grow, and it shapes them in forward."""

    def __init__(self, param):
        super().__init__(param)
        self.name = self.ops = self.spec = self.xp = "mine"
        self.calls = []

    def setup(self, bottom, top):
        self.calls.append("setup")
        top[0].reshape(1, 3)

    def reshape(self, bottom, top):
        self.calls.append("reshape")

    def forward(self, bottom, top):
        self.calls.append("forward")
        top[0].reshape(len(self.calls), 3)
        top[0].data.flat = np.sin(np.arange(top[0].count)) + self.phase


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(bottom[0].channels)
        self.blobs[0].data[...] = float(self.param_str)

    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        self.x = bottom[0].data.copy()
        top[0].reshape(*self.x.shape)
        top[0].data[...] = self.x * self.blobs[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += (top[0].diff * self.x).sum(axis=0)
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff * self.blobs[0].data


class HalveGradient(caffe.Layer):
    """It is right only in place."""

    def setup(self, bottom, top):
        pass

    reshape = forward = setup

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] /= 2


class SquareLoss(caffe.Layer):
    def setup(self, bottom, top):
        pass

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        top[0].data[...] = (bottom[0].data ** 2).mean()

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff * 2 * bottom[0].data / bottom[0].count
