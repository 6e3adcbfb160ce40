"""Bases of the forks' layers that turn scores and offsets into regions that may hold an object."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, Layer, NetError, Shape
from pycaffe_lite.layer_types.boxes import decode
from pycaffe_lite.schema import messages as pb

INCLUSIVE = np.array([0, 0, 1, 1], np.float32)
"""Adding this to a box whose far corner is its last pixel gives the box's outline."""


class Anchored(Layer):
    """Each cell of one image's map has the same A `anchors`, which are boxes around it.

    The bottoms are scores (1, 2A, H, W), of which the second half are the objects'; offsets
    (1, `offsets_each` · A, H, W); and the image's height, width and scale. It has no gradient.
    """

    num_bottoms = 3
    differentiable_bottoms = ()
    needs_host = True
    offsets_each = 4
    anchors: Array
    """(A, 4): the outlines at the first cell."""
    stride: float

    def count_anchors(self, bottom: Blobs) -> int:
        """Over all cells, once the bottoms have been found to fit."""
        (scores, offsets, info), each = bottom, len(self.anchors)
        sides = scores.shape[2:]
        needed = (1, 2 * each, *sides), (1, self.offsets_each * each, *sides)
        if len(sides) != 2 or (scores.shape, offsets.shape) != needed:
            raise NetError(
                f"it takes one image, and its {each} anchors need {needed[0][1]} maps of scores "
                f"and {needed[1][1]} of offsets, not the shapes {scores.shape} and {offsets.shape}"
            )
        if not 3 <= info.count == max(info.shape):
            raise NetError(f"the third bottom must be one (height, width, scale), not {info.shape}")
        return scores.count // 2

    def by_anchor(self, bottom: Blobs) -> tuple[Array, Array, Array]:
        """The outline, score and offsets of every anchor, cell by cell."""
        scores, offsets = (np.moveaxis(blob.values.read_on_host()[0], 0, -1) for blob in bottom[:2])
        y, x = np.indices(scores.shape[:2], scores.dtype) * self.stride
        anchors = np.stack([x, y, x, y], -1)[:, :, None] + self.anchors
        scores = scores[..., len(self.anchors) :]
        return anchors.reshape(-1, 4), scores.ravel(), offsets.reshape(-1, self.offsets_each)

    def clipped(self, boxes: Array, bottom: Blobs) -> Array:
        last_pixel = bottom[2].values.read_on_host().ravel()[[1, 0, 1, 0]] - 1
        return np.maximum(np.minimum(boxes, last_pixel), 0)


class RegionProposal(Anchored):
    """Moves the anchors by their offsets, and keeps the best that are large and overlap little.

    The top has a row (0, x1, y1, x2, y2) for each, by falling score. An optional second top gets
    the scores. The number of rows changes with the image.
    """

    num_tops = ONE_OR_TWO
    score_axes: Shape = (1,)
    """Those of the second top, after its first."""
    has_two_scales = False
    """Whether a fourth number in the third bottom is the scale of the image's width."""

    def settings(self, phase: int) -> Any:
        return self.spec.proposal_param

    def anchor_sizes(self, base: int, ratios: Sequence[float], scales: Sequence[float]) -> Array:
        """(ratios, scales, 2): widths and heights. At scale 1, the areas are about `base`²."""
        widths = self.rounded(np.sqrt(base**2 / np.asarray(ratios)))
        sizes = np.column_stack([widths, self.rounded(widths * ratios)])
        return sizes[:, None] * np.reshape(scales, (-1, 1))

    def rounded(self, x: Array) -> Array:
        return np.round(x)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.settings(self.phase)
        self.stride, self.min_size, self.max_overlap = p.feat_stride, p.min_size, p.nms_thresh
        self.candidates: int = p.pre_nms_topn
        self.most: int = min(p.pre_nms_topn, p.post_nms_topn)
        self._usual_rows = min(self.most, self.settings(pb.TEST).post_nms_topn)
        """Until it has run. `check` shows a deploy net once, for both phases."""
        if not (p.ratio and p.scale and all(0 < x < np.inf for x in (*p.ratio, *p.scale))):
            raise NetError("it needs at least one ratio and one scale, all above 0")
        if not (self.stride and p.base_size and self.most and self.max_overlap >= 0):
            raise NetError(
                "feat_stride, base_size, pre_nms_topn and post_nms_topn must be above 0, "
                "and nms_thresh at least 0"
            )
        sizes = self.anchor_sizes(p.base_size, list(p.ratio), list(p.scale)).reshape(-1, 2)
        self.anchors = ((p.base_size + np.hstack([-sizes, sizes])) / 2).astype(np.float32)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._shape_tops(top, min(self.count_anchors(bottom), self._usual_rows))
        self.scale_places = [3 if self.has_two_scales and bottom[2].count > 3 else 2, 2]
        """Where the third bottom has the scales of the width and the height."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        anchors, scores, offsets = self.by_anchor(bottom)
        with np.errstate(all="ignore"):  # An untrained net's boxes may be infinite.
            boxes = self.clipped(decode(offsets, anchors, "CENTER_SIZE"), bottom)
        smallest = self.min_size * bottom[2].values.read_on_host().ravel()[self.scale_places]
        picks = np.flatnonzero((boxes[:, 2:] - boxes[:, :2] + 1 >= smallest).all(1))
        picks = picks[np.argsort(-scores[picks], kind="stable")[: self.candidates]]
        if self.max_overlap < 1:
            outlines, passed = boxes[None, picks] + INCLUSIVE, np.ones((1, len(picks)), bool)
            picks = picks[self.ops.suppress(outlines, passed, self.max_overlap, self.most)[0]]
        picks = picks[: self.most]
        self._shape_tops(top, len(picks))
        for blob, values in zip(
            top, (np.insert(boxes[picks], 0, 0, 1), scores[picks]), strict=False
        ):
            blob.values.assign(values)

    def _shape_tops(self, top: Blobs, rows: int) -> None:
        for blob, axes in zip(top, ((5,), self.score_axes), strict=False):
            blob.reshape(rows, *axes)
