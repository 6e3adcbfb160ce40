"""Replaces BatchNorm's moving averages with statistics of the training data."""

from pycaffe_lite.core import NetError, Role
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.net import Net
from pycaffe_lite.net.weights import borrow_weights, not_finite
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
    norms = [op.layer for op in runner.graph.having(Role.BATCH_STATISTICS)]
    for layer in runner.core_layers:
        if layer.statistics and not layer.roles & (Role.BATCH_STATISTICS | Role.USER_CODE):
            raise NetError(f"{layer} is a fork's BatchNorm, which cannot be recalibrated")
    if not norms:
        raise NetError("the net has no BatchNorm layer")
    if runner.graph.having(Role.INPUT | Role.TAKES_ARRAYS):
        raise NetError("recalibrating needs a net with data layers, not Input or MemoryData")
    if missing := [name for name in runner.params if name not in net.params]:
        raise NetError(f"layer '{missing[0]}' exists only in TRAIN, so give the net in that phase")

    borrow_weights(runner.nodes, net.nodes, NetError)
    for blob in (blob for norm in norms for blob in norm.blobs):
        blob.values.write().fill(0)
    for _ in range(batches):
        runner.run_forward()
    if norm := not_finite(norms):
        raise NetError(f"layer '{norm.name}' gets values that are not finite; check the data")
    for norm in norms:
        for original, own in zip(net.params[norm.name], norm.blobs, strict=False):
            original.values.assign(own.values.read_on_host())
    return [norm.name for norm in norms]
