"""How long each layer takes."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.net.net import Net


@dataclass
class LayerTime:
    """Mean seconds for one pass."""

    name: str
    forward: float = 0
    backward: float = 0


def time_layers(net: Net, iterations: int) -> list[LayerTime]:
    """Runs one pass first, untimed, to compile kernels and allocate memory."""
    net.require_memory(backward=True)
    net.run_forward()
    net.run_backward()
    timed = [(node, LayerTime(node.layer.name)) for node in net.nodes]
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            for node, time in timed:
                start = clock()
                node.forward()
                time.forward += (clock() - start) / iterations
            for node, time in reversed(timed):
                start = clock()
                node.backward()
                time.backward += (clock() - start) / iterations
    return [time for _, time in timed]


def clock() -> float:
    """Seconds, once the device has done all that it was given."""
    if (ops := backends.current()).on_device:
        ops.xp.cuda.runtime.deviceSynchronize()
    return perf_counter()
