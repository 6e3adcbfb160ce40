"""Times MTCNN's first net on every level of an image pyramid, so that each call has a new size.

Usage: time_pyramid.py pycaffe_lite|opencv PROTOTXT WEIGHTS SECONDS
"""

import os
import sys

import numpy as np
from reporting import report

name, model, weights, seconds = sys.argv[1:]
# For faces of 20 pixels and more, in a picture of 480 × 640.
sizes = [(round(288 * 0.709**level), round(384 * 0.709**level)) for level in range(10)]
levels = [np.random.default_rng(0).random((1, 3, *size), np.float32) for size in sizes]

if name == "opencv":
    import cv2

    cv2.setNumThreads(len(os.sched_getaffinity(0)))
    net = cv2.dnn.readNetFromCaffe(model, weights)

    def forward(x):
        net.setInput(x)
        net.forward(net.getUnconnectedOutLayersNames())
else:
    import pycaffe_lite as caffe

    net = caffe.Net(model, weights, caffe.TEST)

    def forward(x):
        net.blobs["data"].reshape(*x.shape)
        net.forward(data=x)


def climb(pictures):
    for x in levels * pictures:
        forward(x)


report(climb, float(seconds), 0)
