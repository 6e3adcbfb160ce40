"""The centre loss: ydwen/caffe-face."""

from math import prod

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, Role, register
from pycaffe_lite.layer_types.labels import indices
from pycaffe_lite.layer_types.losses import Loss


@register("CenterLoss")
class CenterLoss(Loss):
    """Σ |x − c|² / 2N, where c is the learned centre of the sample's class.

    A centre's gradient is Σ (c − x) / (1 + count) over its samples, whatever the loss weight.
    """

    roles = Role.SCORER  # Not LOSS: in the fork its loss weight is 0 unless one is given.
    checks_bottoms = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.center_loss_param
        if not p.num_output:
            raise NetError("center_loss_param needs a num_output")
        self.classes = p.num_output
        self.features = prod(bottom[0].shape[bottom[0].canonical_axis(p.axis) :])
        self.centers = self.add_param((self.classes, self.features), p.center_filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        x, self.labels = bottom
        if (x.count, self.labels.count) != (self.batch * self.features, self.batch):
            raise NetError(
                f"each sample must have {self.features} features and one label, "
                f"but the bottoms have shapes {x.shape} and {self.labels.shape}"
            )

    def check_values(self) -> None:
        indices(np, self.labels.values.read_on_host(), self.classes, "label", "classes")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        _, offsets = self._offsets(bottom)
        top[0].values.write()[...] = (offsets * offsets).sum() / (2 * self.batch)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        own, offsets = self._offsets(bottom)
        if self.centers.needs_grad:
            divisors = self.xp.ones((self.classes, 1), offsets.dtype)
            self.ops.add_rows(divisors, own, self.xp.ones((self.batch, 1), offsets.dtype))
            self.ops.add_rows(self.centers.grads.update(), own, -offsets / divisors[own])
        if propagate_down[0]:
            bottom[0].grads.write(self.batch, -1)[...] = offsets * top[0].grads.read() / self.batch

    def _offsets(self, bottom: Blobs) -> tuple[Array, Array]:
        """Each sample's class, and x − c."""
        own = bottom[1].values.read(-1).astype(np.intp)
        return own, bottom[0].values.read(self.batch, -1) - self.centers.values.read()[own]
