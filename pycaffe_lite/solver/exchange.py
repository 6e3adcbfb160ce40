"""What keeps the ranks' copies of a net the same."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from zlib import crc32

import numpy as np

from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.core.storage import Buffer
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.agreement import check_same_edits
from pycaffe_lite.solver.checkpoint import is_statistic
from pycaffe_lite.solver.watching import Watch

_Key = tuple[int, str]
"""A parameter's position, and "weights" or "gradients"."""


class Exchange:
    """Gradients travel in one host array, with the loss at its end. A lone rank moves nothing."""

    def __init__(
        self, ranks: Ranks, parameters: Sequence[Parameter], settings: pb.SolverParameter
    ) -> None:
        self._ranks, self._settings = ranks, settings
        self._parameters = parameters if ranks.count > 1 else []
        self._trained = [i for i, p in enumerate(self._parameters) if not is_statistic(p)]
        self._watches: dict[_Key, Watch] = {}
        self._watches_gradients = self.has_begun = False
        self._lay_out()
        layout = [(p.blob.shape, p.spec) for p in self._parameters]
        if not ranks.agree(layout):
            raise SolverError("the ranks' nets differ in their weights' shapes or multipliers")

    def spread_weights(self) -> None:
        """Gives every rank the weights of rank 0."""
        for parameter in self._parameters:
            values = parameter.blob.values
            values.assign(self._ranks.broadcast(values.read_on_host()))

    def begin(self) -> None:
        """Before the first update, since a script may have changed the starting weights."""
        if not self.has_begun:
            self.spread_weights()
            self.watch_weights()

    def watch_weights(self) -> None:
        """Any change to the weights from now on is taken for a script's edit."""
        self.has_begun = True
        for index in self._trained:
            self._watch((index, "weights"))

    def watch_gradients(self) -> None:
        """Likewise for the gradients, until the next `share_edits`."""
        self._watches_gradients = True
        for index in self._trained:
            if self._parameters[index].spec.lr_mult:
                self._watch((index, "gradients"))

    def share_edits(self) -> None:
        """What a script has written on any rank reaches the others. Settings must be alike."""
        if self._ranks.count == 1:
            return
        own = {
            key: crc32(self._buffer(key).read_on_host())
            for key, watch in self._watches.items()
            if (key[1] == "weights" or self._watches_gradients)
            and watch.values_before_edit(self._buffer(key)) is not None
        }
        self._watches_gradients = False
        if not self._ranks.any(
            bool(own) or self._settings.SerializePartialToString() != self._agreed
        ):
            return
        check_same_edits(self._settings, self._ranks)
        self._lay_out()
        edits = self._ranks.broadcast(self._ranks.gather(own))
        for key in sorted({key for each in edits for key in each}):
            self._share(key, {rank: each[key] for rank, each in enumerate(edits) if key in each})

    def average(self, loss: float = 0) -> float:
        """Replaces each gradient with its mean over the ranks, and returns that of the loss."""
        if (count := self._ranks.count) == 1:
            return loss
        with np.errstate(all="ignore"):
            for blob, part in zip(self._blobs, self._parts, strict=True):
                np.divide(blob.grads.read_on_host().reshape(-1), count, out=part)
            self._flat[-1] = loss / count
        self._ranks.add_up(self._flat)
        for blob, part in zip(self._blobs, self._parts, strict=True):
            blob.grads.assign(part)
        return float(self._flat[-1])

    def mean(self, value: float) -> float:
        self._ranks.add_up(total := np.array([value]))
        return float(total[0]) / self._ranks.count

    def _lay_out(self) -> None:
        self._agreed = self._settings.SerializePartialToString()
        clips = self._settings.clip_gradients >= 0
        # A frozen blob's gradient moves no weight, but does count towards the clipped norm.
        self._blobs = [p.blob for p in self._parameters if p.spec.lr_mult or clips]
        ends = list(accumulate((blob.count for blob in self._blobs), initial=0))
        self._flat = np.empty(ends[-1] + 1, np.float32)
        self._parts = [self._flat[start:end] for start, end in pairwise(ends)]

    def _share(self, key: _Key, checksums_by_rank: dict[int, int]) -> None:
        if len(set(checksums_by_rank.values())) > 1:
            raise SolverError(
                f"{self._parameters[key[0]].owner}: the ranks have changed its {key[1]} in "
                "different ways; change them on one rank, or in the same way on all"
            )
        if len(checksums_by_rank) < self._ranks.count:
            buffer = self._buffer(key)
            buffer.assign(self._ranks.broadcast(buffer.read_on_host(), min(checksums_by_rank)))
        if key in self._watches:
            self._watch(key)

    def _watch(self, key: _Key) -> None:
        if key in self._watches:
            self._watches[key].restart(self._buffer(key))
        else:
            self._watches[key] = Watch(self._buffer(key))

    def _buffer(self, key: _Key) -> Buffer:
        blob = self._parameters[key[0]].blob
        return blob.values if key[1] == "weights" else blob.grads
