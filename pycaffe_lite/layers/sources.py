"""Layers that bring data into a net."""

import numpy as np

from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.core.layer import ONE_OR_MORE, ONE_OR_TWO, Layer, register
from pycaffe_lite.data.datum import decode_records
from pycaffe_lite.data.lmdb_database import LmdbReader
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.errors import NetError, locating
from pycaffe_lite.files import locate
from pycaffe_lite.schema import messages as pb


@register("Input")
class Input(Layer):
    """Blobs that the caller fills, and may reshape."""

    num_bottoms, num_tops = 0, ONE_OR_MORE

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        shapes = self.spec.input_param.shape
        if len(shapes) not in (0, 1, len(top)):
            raise NetError(f"there are {len(shapes)} shapes for {len(top)} tops")
        for position, blob in enumerate(top if shapes else ()):
            blob.reshape(*shapes[position % len(shapes)].dim)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        pass

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        pass


@register("Data")
class Data(Layer):
    """Batches (N, C, H, W) and labels (N) from a database, in key order, wrapping at its end."""

    num_bottoms, num_tops = 0, ONE_OR_TWO

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.data_param
        if p.batch_size == 0:
            raise NetError("data_param needs a batch_size")
        if pb.enum_name(p, "backend") != "LMDB":
            raise NetError("only `backend: LMDB` can be read yet, and the default is LEVELDB")
        self.batch_size: int = p.batch_size
        self.reader = LmdbReader(locate(p.source, self.defined_in))
        self.transform = Transform(self.spec.transform_param, self.phase, self.defined_in)
        with locating(self.reader.path):
            images, _ = decode_records([self.reader.peek()])
            self._shape_tops(top, images[0].shape)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Each batch's first record sets the shape."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        records = self.reader.read(self.batch_size)
        with locating(self.reader.path):
            images, labels = decode_records(records)
            self._shape_tops(top, images[0].shape)
            self.transform.apply(images, top[0].values.write_on_host())
        if len(top) > 1:
            top[1].values.assign(np.array(labels))

    def save_progress(self) -> pb.LayerProgress:
        stream = self.transform.stream
        return pb.LayerProgress(
            source=self.spec.data_param.source,
            next_key=self.reader.next_key,
            random_stream=stream and stream.save(),
        )

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        if progress.source == self.spec.data_param.source:
            self.reader.seek(progress.next_key)
        if self.transform.stream and progress.HasField("random_stream"):
            self.transform.stream.restore(progress.random_stream)

    def _shape_tops(self, top: Blobs, image_shape: tuple[int, ...]) -> None:
        top[0].reshape(self.batch_size, *self.transform.output_shape(image_shape))
        if len(top) > 1:
            top[1].reshape(self.batch_size)
