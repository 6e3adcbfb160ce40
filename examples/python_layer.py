"""Writes a net with NetSpec, and trains it with a loss that is written in Python."""

import numpy as np
import pycaffe_lite as caffe
from pycaffe_lite import layers as L

import digits


class SmoothedLoss(caffe.Layer):
    """Cross-entropy against labels that spread a share, `param_str`, over all the classes."""

    def setup(self, bottom, top):
        self.spread = float(self.param_str)

    def reshape(self, bottom, top):
        top[0].reshape()

    def forward(self, bottom, top):
        scores, labels = bottom[0].data, bottom[1].data.ravel().astype(int)
        count, classes = scores.shape
        target = (1 - self.spread) * np.eye(classes)[labels] + self.spread / classes
        log_p = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        top[0].data[...] = -(target * log_p).sum() / count
        self.slope = (np.exp(log_p) - target) / count

    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = top[0].diff * self.slope  # The top's diff is the loss weight.


n = digits.from_memory()
n.scores = L.InnerProduct(digits.add_body(n), num_output=10, weight_filler=digits.XAVIER)
n.loss = L.Python(
    n.scores, n.label, module=__name__, layer="SmoothedLoss", param_str="0.1", loss_weight=1
)
train, test = digits.load()
net = digits.train(n, *train)
print(f"Accuracy: {digits.accuracy(net, 'scores', *test):.1%}")
