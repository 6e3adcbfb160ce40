"""What real Caffe is asked. It runs under Caffe's own Python."""

import numpy as np


def outputs(caffe, case):
    net = caffe.Net("plain.prototxt", caffe.TEST, weights="plain.caffemodel")
    return net.forward(**np.load("feed.npz"))
