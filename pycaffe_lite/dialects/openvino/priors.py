"""Priors whose sizes are listed."""

from typing import Any

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.dialects.ssd import priors
from pycaffe_lite.dialects.ssd.priors import aspect_ratios, centred, oblongs, require_positive

_CLUSTERED, _DENSE = ("width", "height"), ("fixed_size", "fixed_ratio", "density")
_USUAL = ("min_size", "max_size")


def _listed(p: Any, *fields: str) -> str:
    return " and ".join(field for field in fields if getattr(p, field))


@register("PriorBoxClustered")
class PriorBoxClustered(priors.PriorBox):
    """SSD's PriorBox, with a box for each `width` and `height`. It reads no other sizes."""

    @classmethod
    def cell_boxes(cls, p: Any) -> Array:
        if not len(p.width) == len(p.height) > 0:
            raise NetError("prior_box_param needs a width and a height for each box")
        require_positive(p, *_CLUSTERED)
        return centred(list(zip(p.width, p.height, strict=True)))


@register(
    "PriorBox",
    evidence=lambda spec: _listed(spec.prior_box_param, *_CLUSTERED, *_DENSE),
    needs_evidence=True,
)
class PriorBox(priors.PriorBox):
    """Spreads `density` by `density` copies of each box over the square of its `fixed_size`.

    Its shapes are those of `fixed_ratio`, or else a square and those of `aspect_ratio`. With
    `width` and `height` it is a PriorBoxClustered instead.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        if self.spec.prior_box_param.fixed_size:
            # Even without `clip`, no box starts before the image or ends after it.
            self.bounds = self.bounds or ([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])
            if not all(self.step):
                self.centres[:] = 0.5

    @classmethod
    def cell_boxes(cls, p: Any) -> Array:
        if _listed(p, *_CLUSTERED):
            if others := _listed(p, *_USUAL, *_DENSE, "aspect_ratio"):
                raise NetError(f"width and height leave no use for {others}")
            return PriorBoxClustered.cell_boxes(p)
        require_positive(p, *_DENSE, "aspect_ratio")
        if not (len(p.fixed_size) == len(p.density) > 0 and min(p.density) >= 1):
            raise NetError("prior_box_param needs a density of at least 1 for each fixed_size")
        if others := _listed(p, *_USUAL):
            raise NetError(f"fixed_size leaves no use for {others}")
        boxes = []
        for side, density in zip(p.fixed_size, map(int, p.density), strict=True):
            whole, gap = int(side), side // density
            usual = [(whole, whole), *oblongs(side, aspect_ratios(p))]
            shifts = (np.arange(density) + 0.5) * gap - whole / 2
            boxes.append(centred(oblongs(side, p.fixed_ratio) or usual, shifts.tolist()))
        return np.concatenate(boxes)
