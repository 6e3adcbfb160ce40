"""Runs a recurrent net on batches of several sizes, in either program."""

import numpy as np


def changing_batches(caffe, case):
    net, random = caffe.Net(case["file"], caffe.TEST), np.random.RandomState(0)
    for blob in net.params["it"]:
        blob.data[...] = random.uniform(-1, 1, blob.data.shape)
    outputs = {}
    for number, streams in enumerate(case["batches"]):
        for name, axis in (("x", 1), ("cont", 1), ("static", 0)):
            shape = list(net.blobs[name].shape)
            shape[axis] = streams
            net.blobs[name].reshape(*shape)
            net.blobs[name].data[...] = 1 if name == "cont" else random.standard_normal(shape)
        outputs[f"pass {number}"] = net.forward()["y"].copy()
    return outputs
