"""Layers that read images with their objects, or that resize them as the fork does."""

from functools import partial
from pathlib import Path

import numpy as np

from pycaffe_lite.core import Blobs, NetError, Shape, fields_given, register
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.core.ranks import feeding
from pycaffe_lite.data.database import Record
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.data.seeding import Seed, SeededCursor
from pycaffe_lite.data.shards import DatabaseShard
from pycaffe_lite.dialects.ssd.augmentation import Augmentation, CropChooser
from pycaffe_lite.dialects.ssd.objects import COLUMNS, write_objects
from pycaffe_lite.dialects.ssd.records import Scene, decode_scene
from pycaffe_lite.dialects.ssd.sampling import Samplers
from pycaffe_lite.dialects.ssd.transform import ResizingTransform
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.layer_types import readers
from pycaffe_lite.schema import messages as pb

_FOR_OBJECTS = ("distort_param", "expand_param", "emit_constraint")


def _added_fields(spec: pb.LayerParameter) -> str:
    return fields_given(spec.transform_param, "resize_param", "noise_param", *_FOR_OBJECTS)


class ResizingReader(readers.ImageReader):
    transform: ResizingTransform
    refused: tuple[str, ...] = _FOR_OBJECTS

    def check_settings(self) -> None:
        super().check_settings()
        p = self.spec.transform_param
        if given := fields_given(p, *self.refused):
            raise NetError(f"only AnnotatedData takes {given}")
        self.transform = ResizingTransform(p, self.phase)

    def shape_without_data(self, top: Blobs, given: Shape | None, opened: bool) -> list[str]:
        if resize := self.transform.resize:
            self.size = resize.size
        return super().shape_without_data(top, given, opened)


@register("Data", evidence=_added_fields, needs_evidence=True)
class Data(ResizingReader, readers.Data):
    pass


@register("ImageData", evidence=_added_fields, needs_evidence=True)
class ImageData(ResizingReader, readers.ImageData):
    pass


@register("AnnotatedData", is_usual=True)
class AnnotatedData(Data):
    """Augmented images (N, C, H, W) from a database, and their objects (1, 1, K, 8).

    An object's row is (image, label, instance, x1, y1, x2, y2, difficult). If the records have
    plain labels instead, the second top is (N, 1, 1, 1).
    """

    refused = ()
    has_objects = True
    """False if the database's records have plain labels."""

    def check_settings(self) -> None:
        super().check_settings()
        t = self.transform
        if t.resize and t.resize.covers and not t.crop_shape and self.batch_size > 1:
            raise NetError("FIT_SMALL_SIZE gives images of many sizes, so it needs batch_size: 1")
        self.augmentation = Augmentation(self.spec.transform_param, t, self.crop_chooser())

    def crop_chooser(self) -> CropChooser | None:
        samplers = self.spec.annotated_data_param.batch_sampler
        return Samplers(samplers).choose if samplers else None

    def open_images(self, source: Path) -> Shape:
        ranks, color = feeding(), self.transform.color
        order = ranks.broadcast(STREAM.word()) if self.settings.shuffle else None
        shard = DatabaseShard(source, pb.enum_name(self.settings, "backend"), ranks, order)
        first = decode_scene(shard.first, source, color)
        self.has_anno_type = self.spec.annotated_data_param.HasField("anno_type")
        self.has_objects = first.is_annotated or self.has_anno_type
        load = partial(_load, source, color, self.augmentation)
        self.cursor = Prefetcher(SeededCursor(shard, ranks), load)
        return self.shape_of(first.sample)

    def shape_tops(self, top: Blobs, image_shape: Shape) -> None:
        top[0].reshape(self.batch_size, *image_shape)
        for labels in top[1:]:
            labels.reshape(*(1, 1, 1, COLUMNS) if self.has_objects else (self.batch_size, 1, 1, 1))

    def read_batch(self, top: Blobs) -> None:
        scenes: list[Scene] = self.cursor.read(self.batch_size)
        shape = scenes[0].sample.image.shape
        for (image, _, origin), _, _, is_annotated in scenes:
            if image.shape != shape:
                raise NetError(
                    f"{origin}: an image of shape {image.shape} does not fit a batch of {shape}; "
                    "a resize_param gives them one size"
                )
            if is_annotated != self.has_objects and not self.has_anno_type:
                raise FileError(f"{origin}: its kind of label is not the first record's")
        self.shape_tops(top, shape)
        np.stack([scene.sample.image for scene in scenes], out=top[0].values.write_on_host())
        for labels in top[1:]:
            if self.has_objects:
                write_objects(labels, [scene.objects for scene in scenes])
            else:
                labels.values.assign(np.array([scene.sample.label for scene in scenes], float))


def _load(
    database: Path, color: bool | None, augmentation: Augmentation, item: tuple[Record, Seed]
) -> Scene:
    record, seed = item
    scene = decode_scene(record, database, color)
    with locating(scene.sample.origin):
        image, objects = augmentation.apply(scene, np.random.default_rng(seed))
    return scene._replace(sample=scene.sample._replace(image=image), objects=objects)
