"""YOLO's last layers, which turn grids of predictions into a list of boxes."""

from typing import Any

import numpy as np

from pycaffe_lite.backends.reference.elements import logistic
from pycaffe_lite.core import Array, Blobs, Layer, NetError, register
from pycaffe_lite.core.layer import ONE_OR_MORE, ONE_OR_TWO
from pycaffe_lite.layer_types.boxes import around, best, write_detections

MAX_GROWTH = 30
"""A box is at most e³⁰ times its anchor, so that even an untrained net's areas are finite."""


class YoloOutput(Layer):
    """Gives each box its best class, and keeps the best boxes that overlap little, of any class.

    A bottom's channels hold, for each of `num_box` anchors: x, y, width, height, objectness and the
    classes. The top is (1, 1, K, 7), with rows (image, class + 1, score, x1, y1, x2, y2) by image
    and falling score. If no image has a detection, each gets a row of its number and six times −1.
    """

    differentiable_bottoms = ()
    needs_host = True
    box_channels: tuple[int, ...] = (0, 1, 2, 3)
    doubt_channels: tuple[int, ...] = ()
    """Those that say how unsure the box is. Their mean is taken off its score, as a fraction."""
    has_softmax = False
    """Whether the classes compete. If not, each has a sigmoid."""
    anchors: Array
    """The width and height of each bottom's anchors, in its own cells."""
    candidates: Array
    """From the last pass, (class + 1, score, x1, y1, x2, y2) for each image and box."""

    def read_settings(self, p: Any) -> Array:
        """Takes what all versions have, and returns the `biases` in pairs."""
        self.classes, self.boxes, self.threshold = p.num_classes, p.num_box, p.confidence_threshold
        if not (p.HasField("num_classes") and self.classes and self.boxes):
            raise NetError("num_classes must be given, and both it and num_box be above 0")
        if not 0 < p.nms_threshold <= 1:
            raise NetError("nms_threshold must be above 0 and at most 1")
        self.max_overlap = _just_below(p.nms_threshold)  # Here an equal overlap suppresses too.
        if len(p.biases) % 2 or not all(0 < n < np.inf for n in p.biases):
            raise NetError("biases must be pairs of a width and a height, above 0")
        return np.reshape(p.biases, (-1, 2))

    @property
    def objectness_channel(self) -> int:
        return len(self.box_channels) + len(self.doubt_channels)

    @property
    def box_depth(self) -> int:
        """The number of channels for each anchor."""
        return self.objectness_channel + 1 + int(self.classes)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        start = *bottom[0].shape[:1], self.boxes * self.box_depth
        for blob in bottom:
            if blob.shape[:-2] != start or not blob.count:
                raise NetError(
                    f"{self.boxes} anchors and {self.classes} classes need input of shape "
                    f"({', '.join(map(str, start))}, height, width), not {blob.shape}"
                )
        top[0].reshape(1, 1, 1, 7)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        grids = (blob.values.read_on_host() for blob in bottom)
        self.candidates = np.concatenate(list(map(self._decode, grids, self.anchors)), axis=1)
        write_detections(top[0], [self._survivors(rows) for rows in self.candidates])

    def _decode(self, grid: Array, anchors: Array) -> Array:
        batch, _, height, width = grid.shape
        x = grid.reshape(batch, self.boxes, self.box_depth, -1).transpose(0, 3, 1, 2)
        cells = np.indices((height, width), x.dtype)[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
        shifts, growth = np.split(x[..., self.box_channels], 2, axis=-1)
        sizes = np.exp(np.minimum(growth, MAX_GROWTH)) * anchors.astype(x.dtype)
        boxes = around(cells + logistic(np, shifts), sizes) / np.array([width, height] * 2, x.dtype)

        classes = x[..., self.objectness_channel + 1 :]
        largest, scores = classes.max(-1), logistic(np, x[..., self.objectness_channel])
        if self.has_softmax:
            scores /= np.exp(classes - largest[..., None]).sum(-1)
        else:
            scores *= logistic(np, largest)
        if self.doubt_channels:
            scores *= 1 - logistic(np, x[..., self.doubt_channels]).mean(-1)
        columns = np.stack([classes.argmax(-1) + 1, scores], -1, dtype=x.dtype)
        return np.concatenate([columns, boxes], -1).reshape(batch, -1, 6)

    def _survivors(self, rows: Array) -> Array:
        picks = best(rows[None, :, 1], self.threshold)
        return rows[picks[self.ops.suppress(rows[picks, 2:], picks >= 0, self.max_overlap)]]


@register("YoloDetectionOutput")
class YoloDetectionOutput(YoloOutput):
    """YOLOv2's. The `biases` are the anchors, in cells. A score equal to the threshold passes."""

    num_bottoms = ONE_OR_TWO
    has_softmax = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        sizes = self.read_settings(self.spec.yolo_detection_output_param)
        if len(sizes) < self.boxes:
            raise NetError(f"{self.boxes} anchors need {2 * self.boxes} biases, not {sizes.size}")
        self.anchors = np.stack([sizes[: self.boxes]] * len(bottom))
        self.threshold = _just_below(self.threshold)


@register("Yolov3DetectionOutput")
class Yolov3DetectionOutput(YoloOutput):
    """`mask` picks each bottom's anchors from the `biases`, which are in pixels.

    `anchors_scale` gives the pixels in a cell of each bottom. Under `gaussian_box`, each of x, y,
    width and height is followed by its doubt.
    """

    num_bottoms = ONE_OR_MORE

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, count = self.spec.yolov3_detection_output_param, len(bottom)
        sizes = self.read_settings(p)
        if p.mask_group_num != count:
            raise NetError(f"mask_group_num is {p.mask_group_num}, but there are {count} bottoms")
        if len(p.anchors_scale) < count or 0 in p.anchors_scale:
            raise NetError(f"each of the {count} bottoms needs an anchors_scale above 0")
        if len(p.mask) != count * self.boxes or max(p.mask) >= len(sizes):
            raise NetError(
                f"mask must pick {self.boxes} of the {len(sizes)} pairs of biases for each bottom"
            )
        scales = np.reshape(p.anchors_scale[:count], (count, 1, 1))
        self.anchors = sizes[np.reshape(p.mask, (count, self.boxes))] / scales
        if p.gaussian_box:
            self.box_channels, self.doubt_channels = (0, 2, 4, 6), (1, 3, 5, 7)


def _just_below(limit: float) -> float:
    return float(np.nextafter(np.float32(limit), -np.inf))
