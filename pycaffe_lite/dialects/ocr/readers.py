"""Data layers that give each image a row of labels: the letters of its text."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pycaffe_lite.core import Blobs, NetError, Shape, register
from pycaffe_lite.core.layer import describe
from pycaffe_lite.core.random import STREAM, RandomStream
from pycaffe_lite.core.ranks import feeding
from pycaffe_lite.data.database import Record
from pycaffe_lite.data.datum import decode_record
from pycaffe_lite.data.image_list import Entry, ImageLoader, ListCursor
from pycaffe_lite.data.images import Sample
from pycaffe_lite.data.lists import numbered_lines, place, whole_number
from pycaffe_lite.data.prefetch import Prefetcher
from pycaffe_lite.data.shards import DatabaseShard, ListShard
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.errors import FileError
from pycaffe_lite.layer_types import readers
from pycaffe_lite.schema import messages as pb


class TextReader(readers.ImageReader):
    """The labels are (N, L, 1, 1). The first image sets L."""

    length = 1

    def measure(self, first: Sample) -> Shape:
        self.length = len(_labels(first))
        return self.shape_of(first)

    def shape_tops(self, top: Blobs, image_shape: Shape) -> None:
        super().shape_tops(top, image_shape)
        for labels in top[1:]:
            labels.reshape(self.batch_size, self.length, 1, 1)

    def read_batch(self, top: Blobs) -> None:
        samples = self.cursor.read(self.batch_size)
        for sample in samples:
            if (count := len(_labels(sample))) != self.length:
                raise FileError(
                    f"{sample.origin}: it has {count} labels, but the first image has "
                    f"{self.length}; pad them to one length with the blank"
                )
        self.deliver(samples, top)


@register("Data", needs_evidence=True)
class Data(TextReader, readers.Data):
    """A record repeats its `label` field."""

    def open_images(self, source: Path) -> Shape:
        seed = feeding().broadcast(STREAM.word()) if self.settings.shuffle else None
        reader = DatabaseShard(source, pb.enum_name(self.settings, "backend"), feeding(), seed)
        decode = partial(_decode, database=source, color=self.transform.color)
        self.cursor = Prefetcher(reader, decode)
        return self.measure(decode(reader.first))


@register("ImageData", needs_evidence=True)
class ImageData(TextReader, readers.ImageData):
    """A line has an image's name, and then its labels."""

    def open_images(self, source: Path) -> Shape:
        p, entries, ranks = self.settings, list(_entries(source)), feeding()
        if p.rand_skip > len(entries):
            raise NetError(f"rand_skip is {p.rand_skip}, but {source} has {len(entries)} images")
        stream = RandomStream(ranks.broadcast(STREAM.word())) if p.shuffle else None
        skipped = ranks.broadcast(STREAM.word()) % p.rand_skip if p.rand_skip else 0
        cursor = ListCursor(entries, stream, skipped)
        loader = ImageLoader(source, self.finder(source), p.is_color, self.size)
        self.cursor = Prefetcher(ListShard(cursor, ranks), loader.load)
        return self.measure(loader.load(cursor.next_entry))


def _labels(sample: Any) -> Sequence[int]:
    """Here a sample's `label` is a list."""
    return list(sample.label)


def _decode(record: Record, database: Path, color: bool | None) -> Sample:
    sample = decode_record(record, database, color)
    if not (labels := pb.DatumLabels.FromString(record[1]).label):
        raise FileError(f"{sample.origin}: it has no labels that are whole numbers")
    return sample._replace(label=labels)


def _entries(source: Path) -> Iterator[Entry]:
    for number, line in numbered_lines(source):
        name, labels = line, list[int | None]()
        while len(parts := name.rsplit(maxsplit=1)) == 2 and whole_number(parts[1]) is not None:
            name, labels = parts[0], [whole_number(parts[1]), *labels]
        if not labels:
            raise FileError(f"{place(source, number)}: {line!r} does not end in labels")
        yield Entry(name, labels, number)  # type: ignore[arg-type]


def _feeding_text(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    judges = (x for x in net.layer if x.type in ("WarpCTCLoss", "CTCGreedyDecoder"))
    texts = {x.bottom[1] for x in judges if len(x.bottom) == 2}
    for layer in net.layer:
        if layer.type in ("Data", "ImageData") and texts.intersection(layer.top[1:]):
            yield layer, "ocr", f"the labels of {describe(layer)} are text"


NET_EVIDENCE.append(_feeding_text)
