"""Layers that pick samples from a batch, as their last bottom says."""

import numpy as np

from pycaffe_lite.core import ONE_OR_MORE, Array, Blobs, Layer, NetError, register


class Selection(Layer):
    """Each top is some rows of its bottom. Subclasses say which."""

    needs_host = True
    _rows: Array

    def differentiable(self, bottom_index: int) -> bool:
        return bottom_index < len(self.spec.top)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for source, target in zip(bottom[:-1], top, strict=True):
            x = source.values.read_any()
            target.values.write_any(like=x)[...] = x[self.xp.asarray(self._rows)]

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        for target, propagate, source in zip(top, propagate_down[:-1], bottom[:-1], strict=True):
            if propagate:
                dx = source.grads.write()
                dx.fill(0)
                self.ops.add_rows(dx, self.xp.asarray(self._rows), target.grads.read())


@register("Filter")
class Filter(Selection):
    """Keeps the samples for which the last bottom is not 0, so the batch size varies."""

    num_bottoms, num_tops = ONE_OR_MORE[1:], ONE_OR_MORE
    reshape_reads_values = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if len(top) != len(bottom) - 1:
            raise NetError("it needs one top for each bottom but the last")
        self._setting_up = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        *sources, selector = bottom
        for source in sources:
            if not source.shape[:1] == selector.shape[:1] == (selector.count,):
                raise NetError(
                    f"the selector {selector.shape} needs one value for each sample of "
                    f"{source.shape}"
                )
        # There are no values yet while the net is built, so later layers see a full batch.
        kept = np.ones(selector.count) if self._setting_up else selector.values.read_on_host()
        self._rows, self._setting_up = np.flatnonzero(kept), False
        for source, target in zip(sources, top, strict=True):
            target.reshape(len(self._rows), *source.shape[1:])


@register("BatchReindex")
class BatchReindex(Selection):
    """y[i] = x[index[i]], where the second bottom is the index."""

    num_bottoms = 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, index = (blob.shape for blob in bottom)
        if not shape or len(index) != 1:
            raise NetError(f"it needs a batch and an index with one axis, not {shape} and {index}")
        top[0].reshape(*index, *shape[1:])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        index, samples = bottom[1].values.read_on_host(), bottom[0].shape[0]
        if len(wrong := index[~((index >= 0) & (index < samples))]):
            raise NetError(f"index {wrong[0]:g} is out of range for a batch of {samples}")
        self._rows = index.astype(np.intp)
        super().forward(bottom, top)
