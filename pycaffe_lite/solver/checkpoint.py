"""Undoing an iteration that failed before its update.

By then the passes have moved the data, the random streams, BatchNorm's statistics and recurrent
state. A checkpoint is taken for every iteration, so it copies little, and nothing off the device.
"""

from collections.abc import Sequence

from pycaffe_lite import backends
from pycaffe_lite.core import Blob, Role
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.core.ranks import ALONE
from pycaffe_lite.net import Net
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.progress import restore_progress, save_progress


def is_statistic(parameter: Parameter) -> bool:
    """Whether its layer may change it in a pass. Each rank then has values of its own."""
    return any(parameter.blob.values is blob.values for blob in parameter.owner.statistics)


class Checkpoint:
    def __init__(self, net: Net, test_nets: Sequence[Net]) -> None:
        self._test_nets = test_nets
        self._moving = [layer for layer in net.core_layers if layer.mark()]
        statistics = list(filter(is_statistic, net.parameters))
        self._on_host = [p.blob for p in statistics if Role.USER_CODE in p.owner.roles]
        self._blobs = [p.blob for p in statistics if p.blob not in self._on_host]
        self._blobs += [layer.state for layer in net.core_layers if layer.state]
        self._joined = Blob()
        self.is_held = False

    def take(self, *, testing: bool) -> None:
        self._stream_mark, self._undos = STREAM.mark(), [layer.mark() for layer in self._moving]
        self._host_copies = [blob.values.read_on_host().copy() for blob in self._on_host]
        if self._blobs:
            self._counts = [blob.count for blob in self._blobs]
            self._joined.reshape(sum(self._counts))
            parts = [blob.values.read(-1) for blob in self._blobs]
            backends.current().xp.concatenate(parts, out=self._joined.values.write())
        self._untested = pb.SolverState() if testing else None
        if testing:
            save_progress(self._untested, self._test_nets, ALONE)
        self.is_held = True

    def undo_tests(self) -> None:
        if self._untested is not None:
            restore_progress(self._untested, self._test_nets, rank=0)

    def undo(self) -> None:
        self.undo_tests()
        STREAM.rewind(self._stream_mark)
        for undo in filter(None, self._undos):
            undo()
        for blob, values in zip(self._on_host, self._host_copies, strict=True):
            if blob.count == values.size:
                blob.values.assign(values)
        start = 0
        for index, blob in enumerate(self._blobs):
            # Recurrent state changes its size with the batch's.
            kept = min(blob.count, self._counts[index])
            blob.values.update(-1)[:kept] = self._joined.values.read()[start : start + kept]
            blob.values.update(-1)[kept:] = 0
            start += self._counts[index]
