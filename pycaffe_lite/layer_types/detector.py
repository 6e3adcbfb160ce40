"""The base of the forks' DetectionOutput layers, which turn offsets and scores into boxes."""

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.backends.reference.pooling import LOWEST
from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError
from pycaffe_lite.layer_types.boxes import best, decode, write_detections
from pycaffe_lite.schema import messages as pb


class Detector(Layer):
    """Moves each prior by its offsets, and keeps each class's best boxes that overlap little.

    The bottoms are offsets, scores and priors; a fourth, the image to draw on, is ignored. The top
    is (1, 1, K, 7), with rows (image, class, score, x1, y1, x2, y2) by image, class and falling
    score. If no image has a detection, each gets a row of its number and six times −1.
    """

    num_bottoms = range(3, 5)
    differentiable_bottoms = ()
    needs_host = True
    box_size = 4
    """How many offsets a prior has, and how many numbers follow the score in a row."""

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
        self.batch = bottom[0].around(0)[1]
        self.count = self.count_priors(bottom[2])
        self.require_each(bottom[0], "offsets", self.box_size * self.box_sets)
        self.require_each(bottom[1], "scores", self.classes)
        top[0].reshape(1, 1, 1, 3 + self.box_size)

    def count_priors(self, priors: Blob) -> int:
        if priors.shape[1:2] != (2,) or not priors.count or priors.around(1)[2] % 4:
            raise NetError(f"the priors must have shape (1, 2, 4 · boxes), not {priors.shape}")
        return priors.around(1)[2] // 4

    def require_each(self, blob: Blob, kind: str, each: int) -> None:
        """Refuses a bottom unless it has that many values for each image and prior."""
        if blob.around(0)[1:] != (shape := (self.batch, self.count * each)):
            raise NetError(f"{self.count} priors need {kind} of shape {shape}, not {blob.shape}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        each = self.batch, self.count
        offsets = bottom[0].values.read_on_host().reshape(*each, self.box_sets, self.box_size)
        with np.errstate(all="ignore"):  # An untrained net's boxes may be infinite.
            priors = (np.broadcast_to(x, (*each, 4)) for x in self.read_priors(bottom))
            images = zip(offsets, self.read_scores(bottom), *priors, strict=True)
            write_detections(top[0], [self.detect(*image) for image in images])

    def read_scores(self, bottom: Blobs) -> Array:
        return bottom[1].values.read_on_host().reshape(self.batch, self.count, self.classes)

    def read_priors(self, bottom: Blobs) -> tuple[Array, Array]:
        """The boxes and their variances, for all images or for each."""
        priors, variances = bottom[2].values.read_on_host()[0].reshape(2, self.count, 4)
        return priors, variances

    def detect(self, offsets: Array, scores: Array, priors: Array, variances: Array) -> Array:
        """One image's rows. All classes go through each step together."""
        labels = self.labels
        scores = scores.T[labels]
        picks = best(scores, self.threshold, self.top_k)
        box_set = labels[:, None] if self.box_sets > 1 else 0
        boxes = self.decode(offsets[picks, box_set], priors[picks], variances[picks])
        kept = self.ops.suppress(
            boxes[..., :4], picks >= 0, self.max_overlap, self.keep_top_k, self.eta
        )
        classes, ranks = kept.nonzero()
        scores = scores[classes, picks[classes, ranks]]
        rows = np.column_stack([labels[classes], scores, boxes[classes, ranks]])
        return rows[np.sort(np.argsort(-scores, kind="stable")[: self.keep_top_k])]

    def decode(self, offsets: Array, priors: Array, variances: Array) -> Array:
        boxes = decode(offsets * variances if self.uses_variances else offsets, priors, self.coding)
        return boxes.clip(0, 1) if self.clips else boxes
