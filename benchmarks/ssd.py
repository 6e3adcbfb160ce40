"""What data and MultiBoxLoss cost, beside a training step of MobileNet-SSD at batch 8.

Usage: python benchmarks/ssd.py TRAIN_PROTOTXT
That is chuanqi305/MobileNet-SSD's train.prototxt. The pictures are JPEGs of PASCAL VOC's size. The
net has only 1,917 priors, so the loss is timed apart, on SSD300's 8,732.
It needs nothing else running.
"""

import sys
from contextlib import chdir
from statistics import mean
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from workloads import Builder

import pycaffe_lite as caffe
from pycaffe_lite.data.annoset import encode_scene
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.images import encode_image, resize_image
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net

BATCH, CLASSES, WARM_UP, STEPS = 8, 21, 3, 20
HEIGHT, WIDTH = 375, 500
SSD300 = [(38, 30, 60), (19, 60, 111), (10, 111, 162), (5, 162, 213), (3, 213, 264), (1, 264, 315)]
"""Each grid's side, min_size and max_size."""


def scene(random):
    """Blotches with grain, which compress as a photograph does, and one to five boxes."""
    blotches = resize_image(random.integers(30, 226, (3, 24, 32), np.uint8), HEIGHT, WIDTH)
    image = blotches + random.integers(0, 16, (HEIGHT, WIDTH), np.uint8)
    boxes = np.sort(random.random((random.integers(1, 6), 2, 2)), 1).reshape(-1, 4)
    objects = [(int(random.integers(1, CLASSES)), box, False) for box in boxes]
    return encode_scene(pb.Datum(data=encode_image(image, "jpg"), encoded=True), objects)


def timed(function, times):
    def call(*args):
        start = perf_counter()
        function(*args)
        times.append(perf_counter() - start)

    return call


def ssd300_loss(loss, random):
    """A net with that layer alone, and its priors."""
    grids = {f"grid{side}": (1, 1, side, side) for side, _, _ in SSD300}
    maker, parts = Builder(image=(1, 3, 300, 300), **grids), []
    for grid, (side, low, high) in zip(grids, SSD300, strict=True):
        ratios = [2, 3] if side in (19, 10, 5) else [2]
        boxes = {"min_size": [low], "max_size": [high], "aspect_ratio": ratios}
        parts.append(maker.add("PriorBox", grid, "image", prior_box_param=boxes))
    joined = maker.add("Concat", *parts, concat_param={"axis": 2})
    priors = caffe.Net.from_spec(maker.net).forward()[joined]
    count = priors.shape[2] // 4
    shapes = (BATCH, 4 * count), (BATCH, CLASSES * count), priors.shape, (1, 1, 1, 8)
    spec = Builder(**dict(zip(loss.bottom, shapes, strict=True))).net
    spec.layer.append(loss)
    spec.force_backward, spec.state.phase = True, pb.TRAIN
    net = caffe.Net.from_spec(spec)
    for name in loss.bottom:
        net.blobs[name].data[...] = random.standard_normal(net.blobs[name].shape)
    net.blobs[loss.bottom[2]].data[...] = priors
    return net, count


def measure(spec):
    random = np.random.default_rng(0)
    write_database("scenes", ((b"%08d" % number, scene(random)) for number in range(64)))
    spec.layer[0].data_param.source, spec.layer[0].data_param.batch_size = "scenes", BATCH
    settings = {"type": "RMSProp", "base_lr": 0.0005, "lr_policy": "fixed", "random_seed": 1}
    solver = caffe.Solver(pb.SolverParameter(train_net_param=spec, **settings))
    steps, waits, losses, labels = [], [], [], []
    reader = solver.net.core_layers[0]
    reader.forward = timed(reader.forward, waits)
    for _ in range(WARM_UP + STEPS):
        timed(solver.step, steps)(1)
        labels.append(solver.net.blobs["label"].data.copy())

    net, priors = ssd300_loss(spec.layer[-1], random)
    for rows in labels:
        net.blobs["label"].reshape(*rows.shape)
        net.blobs["label"].data[...] = rows
        timed(lambda: (net.run_forward(), net.run_backward()), losses)()
    step, wait, loss = (1000 * mean(times[WARM_UP:]) for times in (steps, waits, losses))
    print(f"A step                       {step:7.1f} ms")
    print(f"Its wait for data            {wait:7.1f} ms")
    print(f"MultiBoxLoss, {priors:,} priors   {loss:7.1f} ms")
    print(f"Those two / a step           {(wait + loss) / step:7.1%}")


if __name__ == "__main__":
    definition = read_net(sys.argv[1])
    with TemporaryDirectory() as folder, chdir(folder):
        measure(definition)
