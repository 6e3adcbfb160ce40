"""SSD's last layer, which turns offsets and scores into a list of boxes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.backends.reference.pooling import LOWEST
from pycaffe_lite.core import Blobs, Layer, NetError, register
from pycaffe_lite.schema import messages as pb

ADAPTS_ABOVE = 0.5
"""`eta` lowers the overlap limit only while that is above this."""

Floats = NDArray[Any]


@register("DetectionOutput")
class DetectionOutput(Layer):
    """Moves each prior by its offsets, and keeps each class's best boxes that overlap little.

    The bottoms are offsets, scores and priors; a fourth, the image to draw on, is ignored. The top
    is (1, 1, K, 7), with rows (image, class, score, x1, y1, x2, y2) by image, class and falling
    score. If no image has a detection, each gets a row of its number and six times −1.
    """

    num_bottoms = range(3, 5)
    differentiable_bottoms = ()
    needs_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.detection_output_param
        self.classes, self.background = p.num_classes, p.background_label_id
        if self.classes <= (self.background == 0):
            raise NetError("num_classes must count at least one class besides the background")
        self.box_sets = 1 if p.share_location else self.classes
        self.coding, self.clips = pb.enum_name(p, "code_type"), p.clip
        self.uses_variances = not p.variance_encoded_in_target
        self.threshold = p.confidence_threshold if p.HasField("confidence_threshold") else LOWEST
        self.max_overlap, self.eta = p.nms_param.nms_threshold, p.nms_param.eta
        if not (self.max_overlap >= 0 and 0 < self.eta <= 1):
            raise NetError("nms_threshold must be at least 0, and eta above 0 and at most 1")
        if 0 in (p.nms_param.top_k, p.keep_top_k):
            raise NetError("a top_k or keep_top_k of 0 keeps nothing; -1 keeps all")
        self.top_k, self.keep_top_k = (
            n if n > 0 else None for n in (p.nms_param.top_k, p.keep_top_k)
        )

    @property
    def labels(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.arange(self.classes) != self.background)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        offsets, scores, priors = bottom[:3]
        if priors.shape[1:2] != (2,) or not priors.count or priors.around(1)[2] % 4:
            raise NetError(f"the priors must have shape (1, 2, 4 · boxes), not {priors.shape}")
        self.batch, self.count = offsets.around(0)[1], priors.around(1)[2] // 4
        for blob, kind, each in (
            (offsets, "offsets", 4 * self.box_sets),
            (scores, "scores", self.classes),
        ):
            if blob.around(0)[1:] != (self.batch, self.count * each):
                raise NetError(
                    f"{self.count} priors need {kind} of shape {self.batch, self.count * each}, "
                    f"not {blob.shape}"
                )
        top[0].reshape(1, 1, 1, 7)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        offsets, scores, priors = (blob.values.read_on_host() for blob in bottom[:3])
        offsets = offsets.reshape(self.batch, self.count, self.box_sets, 4)
        scores = scores.reshape(self.batch, self.count, self.classes)
        priors = priors[0].reshape(2, self.count, 4)
        with np.errstate(all="ignore"):  # An untrained net's boxes may be infinite.
            found = [self._detect(i, offsets[i], scores[i], priors) for i in range(self.batch)]
        if any(map(len, found)):
            rows = np.concatenate(found)
        else:
            rows = np.column_stack([np.arange(self.batch), np.full((self.batch, 6), -1)])
        top[0].reshape(1, 1, len(rows), 7)
        top[0].values.assign(rows)

    def _detect(self, image: int, offsets: Floats, scores: Floats, priors: Floats) -> Floats:
        """One image's rows. All classes go through each step together."""
        labels = self.labels
        scores = scores.T[labels]
        picks = _best(scores, self.threshold, self.top_k)
        box_set = labels[:, None] if self.box_sets > 1 else 0
        boxes = self._decode(offsets[picks, box_set], *priors[:, picks])
        classes, ranks = self._suppress(boxes, picks >= 0).nonzero()
        scores = scores[classes, picks[classes, ranks]]
        rows = np.column_stack(
            [np.full_like(ranks, image), labels[classes], scores, boxes[classes, ranks]]
        )
        return rows[np.sort(np.argsort(-scores, kind="stable")[: self.keep_top_k])]

    def _decode(self, offsets: Floats, priors: Floats, variances: Floats) -> Floats:
        offsets = offsets * variances if self.uses_variances else offsets
        low, high = priors[..., :2], priors[..., 2:]
        size = high - low
        if self.coding == "CENTER_SIZE":
            centre = (low + high) / 2 + offsets[..., :2] * size
            half = np.exp(offsets[..., 2:]) * size / 2
            boxes = np.concatenate([centre - half, centre + half], -1)
        else:
            boxes = priors + offsets * (np.tile(size, 2) if self.coding == "CORNER_SIZE" else 1)
        return boxes.clip(0, 1) if self.clips else boxes

    def _suppress(self, boxes: Floats, waiting: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of (classes, ranks, 4) stay. Each round keeps every class's best waiting box."""
        x1, y1, x2, y2 = corners = np.ascontiguousarray(boxes.transpose(2, 0, 1))
        areas, classes = (x2 - x1) * (y2 - y1), np.arange(len(boxes))
        kept, overlaps = np.zeros_like(waiting), np.zeros_like(areas)
        limit = np.float32(self.max_overlap)
        for _ in range(self.keep_top_k or waiting.shape[1]):
            if not waiting.any():
                break
            best = classes, waiting.argmax(1)
            kept[best] |= waiting[best]
            waiting[best] = False
            winner = corners[:, *best, None]
            sides = np.minimum(corners[2:], winner[2:]) - np.maximum(corners[:2], winner[:2])
            shared = sides.clip(0).prod(0)
            overlaps = np.fmax(overlaps, shared / (areas + areas[best][:, None] - shared))
            if limit > ADAPTS_ABOVE:
                limit *= np.float32(self.eta)
            waiting &= overlaps <= limit
        return kept


def _best(scores: Floats, threshold: float, most: int | None) -> NDArray[np.intp]:
    """For each row, the places of its highest scores above `threshold`, then −1 as filling."""
    passed = [np.flatnonzero(row > threshold) for row in scores]
    picks = np.full((len(scores), max(len(places[:most]) for places in passed)), -1)
    for row, places, best in zip(scores, passed, picks, strict=True):
        best[: len(places)] = places[np.argsort(-row[places], kind="stable")[:most]]
    return picks
