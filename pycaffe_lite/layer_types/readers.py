"""Layers that bring data into a net from files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, Role, Shape, register
from pycaffe_lite.core.random import STREAM, RandomStream
from pycaffe_lite.core.ranks import feeding
from pycaffe_lite.data.cursor import Cursor
from pycaffe_lite.data.datum import decode_alike, decode_record, is_encoded
from pycaffe_lite.data.hdf5 import Hdf5Cursor
from pycaffe_lite.data.image_list import (
    ImageLoader,
    ListCursor,
    read_image_list,
    read_unlabelled_list,
)
from pycaffe_lite.data.images import Sample, checked_size
from pycaffe_lite.data.lists import Finder
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.data.shards import DatabaseShard, ListShard
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.data.windows import Warp, WindowCursor
from pycaffe_lite.errors import FileError, NetError, locating, not_one_of
from pycaffe_lite.files import locate
from pycaffe_lite.layer_types.sources import Source
from pycaffe_lite.schema import messages as pb


class Reader(Source):
    """Set-up has two steps: `check_settings` touches no file, and `open` does the rest.

    Ranks have random streams of their own, so whatever sets the data's order comes from rank 0's.
    """

    roles = Role.SOURCE | Role.READS_FILES
    cursor: Cursor[Any]

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.check_settings()
        self.open(locate(self.settings.source, self.defined_in), top)

    def check_settings(self) -> None:
        self.settings = getattr(self.spec, self.settings_field)
        self.batch_size: int = self.settings.batch_size
        for field in ("source", "batch_size"):
            if not getattr(self.settings, field):
                raise NetError(f"{self.settings_field} needs a {field}")

    def open(self, source: Path, top: Blobs) -> None:
        """Makes the cursor, and shapes the tops."""
        raise NotImplementedError

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        undo = Reader.mark(self)
        try:
            self.read_batch(top)
        except BaseException:  # A batch that was not delivered is the next to be read.
            undo()
            raise

    def read_batch(self, top: Blobs) -> None:
        raise NotImplementedError

    def mark(self) -> Callable[[], None]:
        bookmark = self.cursor.bookmark()
        return lambda: self.cursor.restore(pb.LayerProgress(**bookmark))

    def save_progress(self) -> pb.LayerProgress:
        return pb.LayerProgress(source=self.settings.source, **self.cursor.bookmark())

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        if progress.source == self.settings.source:
            self.cursor.restore(progress)


@register("HDF5Data")
class Hdf5Data(Reader):
    """Rows of the datasets that are named as its tops, from a list of HDF5 files."""

    settings_field = "hdf5_data_param"

    def check_settings(self) -> None:
        super().check_settings()
        if self.spec.HasField("transform_param"):
            raise NetError("it takes no transform_param")

    def open(self, source: Path, top: Blobs) -> None:
        seed = feeding().broadcast(STREAM.peek()) if self.settings.shuffle else None
        self.cursor = rows = Hdf5Cursor(source, self.spec.top, seed, feeding())
        for blob, shape in zip(top, rows.row_shapes, strict=True):
            blob.reshape(self.batch_size, *shape)

    def read_batch(self, top: Blobs) -> None:
        for blob, rows in zip(top, self.cursor.read(self.batch_size), strict=True):
            blob.reshape(*rows.shape)
            blob.values.assign(rows)


class ImageReader(Reader):
    """Batches (N, C, H, W) and labels (N). Each batch's first image sets the shape."""

    num_tops: int | range = 2
    size: tuple[int, int] | None = None
    """What it resizes images to."""

    def check_settings(self) -> None:
        super().check_settings()
        self.transform = Transform(self.spec.transform_param, self.phase)

    def open(self, source: Path, top: Blobs) -> None:
        # Caffe draws these words in this order, and the fillers of later layers depend on it.
        self.transform.load_mean(self.defined_in)
        self.transform.reseed()
        self.shape_tops(top, self.open_images(source))
        self.transform.reseed()
        STREAM.word()

    def open_images(self, source: Path) -> Shape:
        """Makes the cursor, and returns the shape of a transformed image."""
        raise NotImplementedError

    def read_batch(self, top: Blobs) -> None:
        self.deliver(self.cursor.read(self.batch_size), top)

    def deliver(self, samples: Sequence[Sample], top: Blobs) -> None:
        labels = [sample.label for sample in samples]
        if len(top) > 1 and None in labels:
            raise FileError(
                f"{samples[labels.index(None)].origin}: a fork wrote it, with several labels or "
                "with one in a field that we do not know"
            )
        self.transform.apply(samples, self.start_batch(top, self.shape_of(samples[0]), labels))

    def shape_of(self, sample: Sample) -> Shape:
        with locating(sample.origin):
            return self.transform.output_shape(sample.image.shape)

    def shape_tops(self, top: Blobs, image_shape: Shape) -> None:
        top[0].reshape(self.batch_size, *image_shape)
        if len(top) > 1:
            top[1].reshape(self.batch_size)

    def start_batch(self, top: Blobs, image_shape: Shape, labels: Sequence[float | None]) -> Array:
        """Sets the labels, and returns the array to write the images in."""
        self.shape_tops(top, image_shape)
        if len(top) > 1:
            top[1].values.assign(np.array(labels))
        return top[0].values.write_on_host()

    def finder(self, source: Path) -> Finder:
        """A root_folder may lie beside the net's file. Without one, look beside the list."""
        root = self.settings.root_folder
        return Finder(self.defined_in if root else source, root)

    def shape_without_data(self, top: Blobs, given: Shape | None, opened: bool) -> list[str]:
        notes: list[str] = []
        if given:
            self.batch_size = given[0]
            self.shape_tops(top, given[1:])
        elif not opened:
            self.shape_tops(top, image := self._likely_image(notes))
            if not image:
                top[0].reshape(0)
        return notes

    def _likely_image(self, notes: list[str]) -> Shape:
        """What the settings and the mean file say of images that cannot be read."""
        transform = self.transform
        with suppress(FileError):
            transform.load_mean(self.defined_in)
        mean = () if transform.mean_image is None else transform.mean_image.shape
        size = transform.crop_shape or self.size or mean[1:]
        if len(size) != 2 or not all(size):
            return ()
        return self.likely_channels(mean, notes), *size

    def likely_channels(self, mean: Shape, notes: list[str]) -> int:
        return 3 if getattr(self.settings, "is_color", True) else 1

    def mark(self) -> Callable[[], None]:
        undo_reading, stream = super().mark(), self.transform.stream
        if not stream:
            return undo_reading
        place = stream.mark()

        def undo() -> None:
            undo_reading()
            stream.rewind(place)

        return undo

    def save_progress(self) -> pb.LayerProgress:
        progress = super().save_progress()
        if self.transform.stream:
            progress.random_stream.CopyFrom(self.transform.stream.save())
        return progress

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        super().restore_progress(progress)
        if self.transform.stream and progress.HasField("random_stream"):
            self.transform.stream.restore(progress.random_stream)


@register("Data")
class Data(ImageReader):
    """Records of an LMDB or LevelDB database, in key order or shuffled, wrapping at its end."""

    settings_field, num_tops = "data_param", ONE_OR_TWO

    def likely_channels(self, mean: Shape, notes: list[str]) -> int:
        if mean or len(self.transform.mean_values) > 1:
            return mean[0] if mean else len(self.transform.mean_values)
        channels = 1 if self.transform.color is False else 3
        notes.append(f"its images are taken to have {channels} channels")
        return channels

    def open_images(self, source: Path) -> Shape:
        self.source = source
        seed = feeding().broadcast(STREAM.word()) if self.settings.shuffle else None
        reader = DatabaseShard(source, pb.enum_name(self.settings, "backend"), feeding(), seed)
        self.decode = partial(decode_record, database=source, color=self.transform.color)
        shape = self.shape_of(self.decode(reader.first))
        # Raw records cost less to copy than to hand from one thread to another.
        self.encoded = is_encoded(reader.first)
        self.cursor = Prefetcher(reader, self.decode) if self.encoded else reader
        return shape

    def read_batch(self, top: Blobs) -> None:
        items = self.cursor.read(self.batch_size)
        if self.encoded:
            self.deliver(items, top)
        elif alike := decode_alike(items):
            images, labels = alike
            with locating(self.source):
                shape = self.transform.output_shape(images.shape[1:])
            self.transform.apply_to_stack(images, self.start_batch(top, shape, labels))
        else:
            self.deliver(list(map(self.decode, items)), top)


@register("ImageData")
class ImageData(ImageReader):
    """Image files, from a list of their names and labels."""

    settings_field = "image_data_param"

    def check_settings(self) -> None:
        super().check_settings()
        self.size = checked_size(self.settings.new_height, self.settings.new_width, "new")

    def open_images(self, source: Path) -> Shape:
        if entries := read_unlabelled_list(source):
            self.placeholders[1] = f"no line of {source} ends in a label"
        p, entries = self.settings, entries or read_image_list(source)
        if p.rand_skip > len(entries):
            raise NetError(f"rand_skip is {p.rand_skip}, but {source} has {len(entries)} images")
        ranks = feeding()
        stream = RandomStream(ranks.broadcast(STREAM.word())) if p.shuffle else None
        skipped = ranks.broadcast(STREAM.word()) % p.rand_skip if p.rand_skip else 0
        cursor = ListCursor(entries, stream, skipped)
        loader = ImageLoader(source, self.finder(source), p.is_color, self.size)
        self.cursor = Prefetcher(ListShard(cursor, ranks), loader.load)
        return self.shape_of(loader.load(cursor.next_entry))


@register("WindowData")
class WindowData(ImageReader):
    """Random boxes from a window file, warped to `crop_size`, as R-CNN trains on.

    They are drawn with replacement, so each rank simply draws its own.
    """

    settings_field = "window_data_param"

    def check_settings(self) -> None:
        super().check_settings()
        p, crop = self.settings, self.transform.crop
        if crop <= 2 * p.context_pad:
            raise NetError(f"it needs a crop_size above twice the context_pad of {p.context_pad}")
        if p.crop_mode not in ("warp", "square"):
            raise NetError(not_one_of("crop_mode", p.crop_mode, ("warp", "square")))
        if not 0 <= p.fg_fraction <= 1:
            raise NetError(f"fg_fraction must be from 0 to 1, not {p.fg_fraction:g}")

    def open_images(self, source: Path) -> Shape:
        cursor = WindowCursor(source, self.settings, self.transform.mirror, STREAM.spawn())
        warp = Warp(self.settings, self.transform, ImageLoader(source, self.finder(source)))
        self.cursor = Prefetcher(cursor, warp)
        return 3, self.transform.crop, self.transform.crop

    def read_batch(self, top: Blobs) -> None:
        crops, labels = zip(*self.cursor.read(self.batch_size), strict=True)
        np.stack(crops, out=self.start_batch(top, crops[0].shape, labels))
