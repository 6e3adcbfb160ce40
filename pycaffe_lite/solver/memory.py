"""Refusing a run that cannot fit in memory, before its first iteration."""

from collections.abc import Sequence
from itertools import cycle

from pycaffe_lite import backends
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.net import Net, memory


def require_for_training(net: Net, test_nets: Sequence[Net], history: Sequence[Blob]) -> None:
    if backends.current().on_device:
        return
    uses = [*memory.passes(net.nodes, backward=True)]
    uses += [use for test in test_nets for use in memory.passes(test.nodes, backward=False)]
    for parameter, slot in zip(cycle(net.parameters), history):
        uses += [(parameter.owner, parameter.blob.grads), (parameter.owner, slot.values)]
    memory.require("training", uses)
