"""Replaces BatchNorm's moving averages with statistics of the training data."""

import numpy as np

from pycaffe_lite.core.roles import Role
from pycaffe_lite.errors import NetError
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb


def recalibrate(net: Net, batches: int) -> list[str]:
    """Changes the statistics of `net`, and nothing else in it. Returns their layers' names.

    Over that many batches of its TRAIN data, with Dropout off, the mean becomes the mean of the
    batch means, and the variance m / (m − 1) times the mean of the batch variances.
    """
    if batches < 1:
        raise NetError(f"recalibrating takes at least one batch, not {batches}")
    graph = in_phase(net.spec, net.defined_in, pb.TRAIN)
    runner = Net.from_graph(graph.rebuilt(op.layer.recalibration_spec() for op in graph.ops))
    names = [op.spec.name for op in runner.graph.having(Role.BATCH_STATISTICS)]
    for layer in runner.core_layers:
        if layer.statistics and not layer.roles & (Role.BATCH_STATISTICS | Role.USER_CODE):
            raise NetError(f"{layer} is a fork's BatchNorm, which cannot be recalibrated")
    if not names:
        raise NetError("the net has no BatchNorm layer")
    if runner.graph.having(Role.INPUT | Role.TAKES_ARRAYS):
        raise NetError("recalibrating needs a net with data layers, not Input or MemoryData")
    if missing := [name for name in runner.params if name not in net.params]:
        raise NetError(f"layer '{missing[0]}' exists only in TRAIN, so give the net in that phase")

    for name, blobs in runner.params.items():
        for own, original in zip(blobs, net.params[name], strict=True):
            if name in names:
                own.values.write().fill(0)
            else:
                own.values.copy(original.values)
    for _ in range(batches):
        runner.run_forward()
    for name in names:
        if not all(np.isfinite(blob.data).all() for blob in runner.params[name]):
            raise NetError(f"layer '{name}' gets values that are not finite; check the data")
    for name in names:
        for original, own in zip(net.params[name], runner.params[name], strict=True):
            original.values.copy(own.values)
    return names
