"""Published nets from the folder that CAFFE_ZOO names, with random weights."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from workloads import Workload

from pycaffe_lite import Net
from pycaffe_lite.core.layer import fillers
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net


class Published(NamedTuple):
    file: str
    training_batch: int | None
    size: tuple[int, int] | None = None

    @property
    def path(self):
        return Path(os.environ["CAFFE_ZOO"], self.file)


NETS = {
    "CaffeNet": Published("bvlc/models/bvlc_reference_caffenet/deploy.prototxt", 8),
    "GoogLeNet": Published("bvlc/models/bvlc_googlenet/deploy.prototxt", 4),
    "SqueezeNet": Published("squeezenet_v1.1/deploy.prototxt", 8),
    "MobileNet": Published("mobilenet_v1/mobilenet_deploy.prototxt", 4),
    "ResNet-50": Published("resnet50/ResNet-50-deploy.prototxt", 2),
    "VDSR": Published("vdsr/VDSR_net_deploy.prototxt", 4, (41, 41)),
    "P-Net": Published("mtcnn/det1.prototxt", 4, (240, 320)),
    "O-Net": Published("mtcnn/det3.prototxt", 32),
    "res10 SSD": Published("res10_ssd/deploy.prototxt", None),
}


def deployed(published, batch=1):
    spec = read_net(published.path)
    spec.state.phase = pb.TEST
    shape = spec.layer[0].input_param.shape[0].dim
    shape[:] = [batch, shape[1], *(published.size or shape[2:])]
    return spec


def with_random_weights(spec):
    """Scaled so that the signal neither dies out nor explodes."""
    net, random = Net.from_spec(spec), np.random.default_rng(0)
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            if layer.type == "BN":
                blob.data[...] = random.uniform(0.5, 1, blob.shape) * (index in (0, 3))
            elif len(blob.shape) > 1:
                blob.data[...] = random.standard_normal(blob.shape, np.float32)
                blob.data[...] *= blob.data[0].size ** -0.5
            elif (layer.type, index) in (("BatchNorm", 1), ("BatchNorm", 2), ("Scale", 0)):
                blob.data[...] = random.uniform(0.5, 1, blob.shape)
    return net


def training(published):
    """With a loss on each output, every layer learning, and BatchNorm on the batch's statistics."""
    net = Net.from_spec(spec := deployed(published, published.training_batch))
    spec.state.phase, source = pb.TRAIN, spec.layer[0]
    for layer in spec.layer:
        del layer.param[:]
        layer.ClearField("phase")
        if layer.type == "BatchNorm":
            layer.batch_norm_param.use_global_stats = False
        for block in ("convolution_param", "inner_product_param"):
            if layer.HasField(block):
                for _, _, filler in fillers(layer):
                    filler.Clear()
                getattr(layer, block).weight_filler.type = "xavier"
    for name in net.outputs:
        last = next(layer for layer in reversed(spec.layer) if name in layer.top)
        shape = net.blobs[name].shape
        if last.type == "Softmax":
            last.type, target, shape = "SoftmaxWithLoss", f"{name}_label", shape[:1] + shape[2:]
            last.bottom.append(target)
        else:
            target, loss = f"{name}_target", f"{name}_loss"
            spec.layer.add(name=loss, type="EuclideanLoss", bottom=[name, target], top=[loss])
        source.top.append(target)
        source.input_param.shape.add(dim=shape)
    return Workload(spec, rate=1e-9)  # Random targets must not drive the weights apart.
