"""The Data layer and its transforms."""

import numpy as np

from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array, write_message
from tests.support import data, dense, inputs, write_digits


def prepare():
    images, _ = write_digits(count=7)
    mean = pb.BlobProto()
    encode_array(mean, np.mean(images, axis=0, keepdims=True))
    write_message("mean.binaryproto", mean)


def transforms(r):
    means = ["", 'mean_file: "mean.binaryproto"', "mean_value: 100", "mean_value: [10, 200]"]
    others = ["scale: 0.01", "mirror: true", f"crop_size: {r.randint(1, 6)}"]
    transform = " ".join([r.choice(means), *r.sample(others, r.randint(0, 3))])
    # The filler shows that set-up drew as many random words as Caffe's does.
    net = data(batch=r.randint(1, 9), transform=transform) + inputs(x=(1, 2)) + dense("x", "y", 2)
    return {"net": net, "phase": r.randint(0, 1), "seed": r.randint(0, 999), "keep_fillers": True}


FAMILIES = [transforms]
