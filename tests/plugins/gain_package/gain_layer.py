"""A plug-in: one layer with a settings block, and its ONNX form."""

import pycaffe_lite as caffe
from pycaffe_lite.export import lowers


@caffe.register_layer("Gain", settings="gain_param")
class Gain(caffe.Layer):
    """y = gain · x, with one learned gain that begins at `start`."""

    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = self.settings.get("start", 1)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = self.blobs[0].data * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += (top[0].diff * bottom[0].data).sum()
        if propagate_down[0]:
            bottom[0].diff[...] = self.blobs[0].data * top[0].diff


@lowers("Gain")
def gain(g, layer, x):
    return g.op("Mul", x, g.floats(layer.blobs[0]))
