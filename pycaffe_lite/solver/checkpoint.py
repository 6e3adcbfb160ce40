"""Undoing an iteration that failed before its update.

By then the passes have moved the data, the random streams, BatchNorm's statistics and recurrent
state. A checkpoint is taken for every iteration, so it copies little, and nothing off the device.
"""

from collections.abc import Sequence

from pycaffe_lite import backends
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.core.ranks import ALONE
from pycaffe_lite.layer_types.python import Python
from pycaffe_lite.layer_types.readers import ImageReader, Reader
from pycaffe_lite.layer_types.recurrent import Recurrent
from pycaffe_lite.layer_types.scaled_batch_norm import ScaledBatchNorm
from pycaffe_lite.net import Net
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.progress import restore_progress, save_progress


def is_statistic(parameter: Parameter) -> bool:
    """Whether its layer may change it in a pass. Each rank then has values of its own."""
    owner = parameter.owner
    if isinstance(owner, ScaledBatchNorm):
        return any(parameter.blob.values is average.values for average in owner.averages)
    return not parameter.spec.lr_mult and (not owner.learns or isinstance(owner, Python))


class Checkpoint:
    def __init__(self, net: Net, test_nets: Sequence[Net]) -> None:
        layers, self._test_nets = net.core_layers, test_nets
        # The `save_progress` of these two kinds takes too long.
        self._readers = [layer for layer in layers if isinstance(layer, Reader)]
        recurrent = [layer for layer in layers if isinstance(layer, Recurrent)]
        self._others = [
            layer
            for layer in layers
            if type(layer).save_progress is not Layer.save_progress
            and layer not in (*self._readers, *recurrent)
        ]
        transforms = (layer.transform for layer in layers if isinstance(layer, ImageReader))
        self._streams = [STREAM, *(each.stream for each in transforms if each.stream)]
        statistics = list(filter(is_statistic, net.parameters))
        self._on_host = [p.blob for p in statistics if isinstance(p.owner, Python)]
        self._blobs = [p.blob for p in statistics if p.blob not in self._on_host]
        self._blobs += [layer.carried for layer in recurrent]
        self._joined = Blob()
        self.is_held = False

    def take(self, *, testing: bool) -> None:
        self._bookmarks = [layer.cursor.bookmark() for layer in self._readers]
        self._marks = [stream.mark() for stream in self._streams]
        self._progress = [layer.save_progress() for layer in self._others]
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
        for reader, bookmark in zip(self._readers, self._bookmarks, strict=True):
            reader.cursor.restore(pb.LayerProgress(**bookmark))
        for stream, mark in zip(self._streams, self._marks, strict=True):
            stream.rewind(mark)
        for layer, progress in zip(self._others, self._progress, strict=True):
            if progress is not None:
                layer.restore_progress(progress)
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
