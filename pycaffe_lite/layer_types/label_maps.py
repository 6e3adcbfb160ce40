"""The base of the forks' data layers for segmentation and edges."""

from collections.abc import Callable
from pathlib import Path

from pycaffe_lite.core import Blobs, NetError, Shape
from pycaffe_lite.core.random import STREAM, RandomStream
from pycaffe_lite.core.ranks import feeding
from pycaffe_lite.data.image_list import Entry, ImageLoader, ListCursor
from pycaffe_lite.data.images import checked_size
from pycaffe_lite.data.label_maps import Pair, read_pair_list
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.data.shards import ListShard
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.errors import FileError
from pycaffe_lite.layer_types.readers import ImageReader
from pycaffe_lite.schema import messages as pb


class LabelMapReader(ImageReader):
    """Images (N, C, H, W) and their labels (N, 1, H, W), from a list of pairs of files.

    `transform_param` crops and mirrors both alike. Its mean and scale apply to the images alone.
    """

    settings_field = "image_data_param"

    def loading(self, files: ImageLoader) -> Callable[[Entry], Pair]:
        """What reads and resizes one pair. Other threads call it, so it must not hold the layer."""
        raise NotImplementedError

    def varied(self, pair: Pair, stream: RandomStream) -> Pair:
        """The fork's own steps, which come before `transform_param`."""
        return pair

    def label_size(self, size: Shape) -> Shape:
        return size

    def check_settings(self) -> None:
        super().check_settings()
        self.size = checked_size(self.settings.new_height, self.settings.new_width, "new")
        geometry = pb.copy_of(self.spec.transform_param)
        for field in ("mean_file", "mean_value", "scale"):
            geometry.ClearField(field)
        self._label_transform = Transform(geometry, self.phase)

    def open(self, source: Path, top: Blobs) -> None:
        super().open(source, top)
        self._stream = self.transform.stream or STREAM.spawn()
        self.transform.stream = self._label_transform.stream = self._stream

    def open_images(self, source: Path) -> Shape:
        p, entries, ranks = self.settings, read_pair_list(source), feeding()
        if p.rand_skip > len(entries):
            raise NetError(f"rand_skip is {p.rand_skip}, but {source} has {len(entries)} images")
        stream = RandomStream(ranks.broadcast(STREAM.word())) if p.shuffle else None
        skipped = ranks.broadcast(STREAM.word()) % p.rand_skip if p.rand_skip else 0
        cursor = ListCursor(entries, stream, skipped)
        load = self.loading(ImageLoader(source, self.finder(source), p.is_color))
        self.cursor = Prefetcher(ListShard(cursor, ranks), load)
        return self.shape_of(self._checked(load(cursor.next_entry), RandomStream(0)).image)

    def shape_tops(self, top: Blobs, image_shape: Shape) -> None:
        top[0].reshape(self.batch_size, *image_shape)
        if len(top) > 1:
            size = image_shape[1:]
            top[1].reshape(*((self.batch_size, 1, *self.label_size(size)) if size else (0,)))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        undo = self.mark()
        try:
            self.deliver_pairs(self.cursor.read(self.batch_size), top)
        except BaseException:  # A batch that was not delivered is the next, with the same draws.
            undo()
            raise

    def deliver_pairs(self, pairs: list[Pair], top: Blobs) -> None:
        stream = self._stream
        images, labels = zip(*(self._checked(pair, stream) for pair in pairs), strict=True)
        self.shape_tops(top, self.shape_of(images[0]))
        before = stream.mark()
        self.transform.apply(images, top[0].values.write_on_host())
        if len(top) > 1:
            stream.rewind(before)  # The same draws give the same crops and mirrors.
            self._label_transform.apply(labels, top[1].values.write_on_host())

    def _checked(self, pair: Pair, stream: RandomStream) -> Pair:
        size, found = (sample.image.shape[1:] for sample in pair)
        if found != self.label_size(size):
            raise FileError(f"{pair.labels.origin}: its size is {found}, but its image's is {size}")
        return self.varied(pair, stream)
