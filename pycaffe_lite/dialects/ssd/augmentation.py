"""From a stored image and its objects to one sample of a batch."""

from collections.abc import Callable
from math import prod

import numpy as np

from pycaffe_lite.core import Array, NetError
from pycaffe_lite.data.resampling import to_bytes
from pycaffe_lite.dialects.ssd.distortion import Distortion
from pycaffe_lite.dialects.ssd.noise import through_jpeg
from pycaffe_lite.dialects.ssd.objects import BOX
from pycaffe_lite.dialects.ssd.records import Scene
from pycaffe_lite.dialects.ssd.sampling import coverage
from pycaffe_lite.dialects.ssd.transform import ResizingTransform, as_bytes
from pycaffe_lite.limits import require_memory
from pycaffe_lite.schema import messages as pb

Random = np.random.Generator
CropChooser = Callable[[Array, Random], Array | None]
"""Given the boxes, it may pick a crop, in fractions of the image."""


class Augmentation:
    """Distorts, expands, takes a sampler's crop, and then does what any transform does."""

    def __init__(
        self, p: pb.TransformationParameter, transform: ResizingTransform, crop: CropChooser | None
    ) -> None:
        self._transform, self._choose_crop = transform, crop
        self._distortion = Distortion(p.distort_param) if p.HasField("distort_param") else None
        self._expansion = p.expand_param if p.HasField("expand_param") else None
        self._emit = p.emit_constraint if p.HasField("emit_constraint") else None
        if self._expansion is not None and not 1 < p.expand_param.max_expand_ratio < np.inf:
            raise NetError("expand_param needs a max_expand_ratio above 1")

    def apply(self, scene: Scene, random: Random) -> tuple[Array, Array]:
        """The floats for the data blob, and the rows for the label blob."""
        image, objects = scene.sample.image, scene.objects
        whole = np.array(image.shape[:0:-1] * 2)
        # The view is (x1, y1, x2, y2) in the image's pixels. Only what it shows is ever computed.
        view, is_changed = whole * [0, 0, 1, 1], self._distortion is not None
        if self._expansion is not None and random.random() < self._expansion.prob:
            size = (whole[:2] * random.uniform(1, self._expansion.max_expand_ratio)).astype(int)
            corner = -(random.random(2) * (size - whole[:2])).astype(int)
            view, is_changed = np.append(corner, corner + size), True
            objects = self._seen_through(view / whole, objects)
        if self._choose_crop and (crop := self._choose_crop(objects[:, BOX], random)) is not None:
            start, end = crop.reshape(2, 2) * (view[2:] - view[:2]).astype(np.float32)
            corner, size = view[:2] + start.astype(int), (end - start).astype(int).clip(1)
            view, is_changed = np.append(corner, corner + size), True
            objects = self._seen_through(crop, objects)
        if is_changed:
            image = self._rendered(image, view, random)
            # The fork's scores, even in TEST, are for pixels that have been compressed again.
            image = through_jpeg(image) if scene.is_encoded and len(image) in (1, 3) else image
        return self._finished(image, objects, random)

    def _rendered(self, image: Array, view: Array, random: Random) -> Array:
        """Beyond the image lies the mean colour."""
        x1, y1, x2, y2 = view.tolist()
        seen = image[:, max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)]
        if self._distortion and seen.size:
            seen = self._distortion.apply(as_bytes(seen), random)
        if seen.shape == (shape := (len(image), y2 - y1, x2 - x1)):
            return seen
        require_memory(prod(shape) * image.itemsize, f"expanding it to {shape}", NetError)
        canvas, mean = np.zeros(shape, image.dtype), self._transform.mean_image
        mean = self._transform.mean_values if mean is None else mean.mean((1, 2), keepdims=True)
        if len(mean):
            canvas[...] = to_bytes(mean) if image.dtype == np.uint8 else mean
        if seen.size:
            canvas[:, max(-y1, 0) :, max(-x1, 0) :][:, : seen.shape[1], : seen.shape[2]] = seen
        return canvas

    def _finished(self, image: Array, objects: Array, random: Random) -> tuple[Array, Array]:
        t, objects = self._transform, objects.copy()
        if t.resize:
            objects[:, BOX] = t.resize.move(objects[:, BOX], *image.shape[1:])
        size = np.array(t.output_shape(image.shape)[:0:-1])
        image = t.retouch(image, random)
        whole = np.array(image.shape[:0:-1])
        corner = random.integers(whole - size + 1) if t.random_crop else (whole - size) // 2
        view = x1, y1, x2, y2 = np.append(corner, corner + size)
        objects = self._seen_through(view / np.tile(whole, 2), objects)
        pixels = image[:, y1:y2, x1:x2].astype(np.float32, order="C")
        if t.mean_image is not None:
            pixels -= t.mean_image[:, y1:y2, x1:x2]
        elif len(t.mean_values):
            pixels -= t.mean_values
        pixels *= t.scale
        if t.mirror and random.random() < 0.5:
            pixels = pixels[..., ::-1]
            objects[:, BOX][:, ::2] = 1 - objects[:, BOX][:, 2::-2]
        if t.resize and t.resize.unit is not None:
            objects[:, BOX] *= np.tile(size, 2) / t.resize.unit
        return pixels, objects

    def _seen_through(self, view: Array, objects: Array) -> Array:
        """Those that show, and that `emit_constraint` lets through, in fractions of the view."""
        view, boxes, objects = view.astype(np.float32), objects[:, BOX], objects.copy()
        moved = ((boxes - np.tile(view[:2], 2)) / np.tile(view[2:] - view[:2], 2)).clip(0, 1)
        objects[:, BOX], kept = moved, (moved[:, 2:] > moved[:, :2]).all(1)
        if self._emit is None:
            return objects[kept]
        if self._emit.emit_type == self._emit.MIN_OVERLAP:
            return objects[kept & (coverage(boxes, view) > self._emit.emit_overlap)]
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return objects[kept & ((view[:2] <= centres) & (centres <= view[2:])).all(1)]
