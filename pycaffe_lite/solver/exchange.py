"""What keeps the ranks' copies of a net the same."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter


class Exchange:
    """Gradients travel in one host array, with the loss at its end. A lone rank moves nothing."""

    def __init__(self, ranks: Ranks, parameters: Sequence[Parameter], clips: bool) -> None:
        self._ranks = ranks
        self._parameters = parameters if ranks.count > 1 else []
        # A frozen blob's gradient moves no weight, but does count towards the clipped norm.
        self._blobs = [p.blob for p in self._parameters if p.spec.lr_mult or clips]
        ends = list(accumulate((blob.count for blob in self._blobs), initial=0))
        self._flat = np.empty(ends[-1] + 1, np.float32)
        self._parts = [self._flat[start:end] for start, end in pairwise(ends)]
        layout = [(p.blob.shape, p.spec) for p in self._parameters]
        if not ranks.agree(layout):
            raise SolverError("the ranks' nets differ in their weights' shapes or multipliers")

    def spread_weights(self) -> None:
        """Gives every rank the weights of rank 0."""
        for parameter in self._parameters:
            values = parameter.blob.values
            values.assign(self._ranks.broadcast(values.read_on_host()))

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
