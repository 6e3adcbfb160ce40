"""An ONNX file in ONNX Runtime, fed as its metadata says."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import FileError
from pycaffe_lite.export.feeding import Port
from pycaffe_lite.export.labels import DETECTED_KEY, NAMES_KEY
from pycaffe_lite.export.onnx_graph import Dims
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.files import StrPath, read_bytes

Arrays = dict[str, Array]
IMAGE, LABEL, SCORE, BOX = 0, 1, 2, slice(3, 7)
"""The columns of a detector's rows."""


class OnnxFile:
    def __init__(self, content: bytes, origin: str) -> None:
        self.origin = origin
        with self._in_runtime("load"):
            self.session = open_session(content)
            metadata = self.session.get_modelmeta().custom_metadata_map
            self.inputs = {
                x.name: Port(x.name, _dims(x), x.type == "tensor(uint8)", metadata)
                for x in self.session.get_inputs()
            }
            for port in self.inputs.values():
                port.describe()  # So that metadata which cannot be read shows here.
        self.outputs = {y.name: _dims(y) for y in self.session.get_outputs()}
        self.names: list[str] = list(map(str, _list_in(metadata, NAMES_KEY)))
        self.detected: list[int] = _list_in(metadata, DETECTED_KEY)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        return cls(read_bytes(path), str(path))

    def lists_boxes(self, output: str) -> bool:
        match self.outputs[output]:
            case (1, 1, str(), int(columns)):
                return columns >= BOX.stop
        return False

    def feeds(self, batch: Mapping[str, Array]) -> Iterator[Arrays]:
        """What the file takes, from a batch in the net's layout and order of channels.

        A file with a fixed batch size gets several, of which the last is filled up with repeats.
        """
        feed = {}
        for name, port in self.inputs.items():
            found, needed = batch[name].shape, port.dims
            sides = zip(found[1:], needed[1:], strict=False)
            if len(found) != len(needed) or any(isinstance(b, int) and a != b for a, b in sides):
                sizes = " x ".join(map(str, needed))
                raise FileError(f"{self.origin} takes '{name}' as {sizes}, but it is {found}")
            feed[name] = port.as_taken(batch[name])
        count, step = self._sizes(batch)
        if count == step:
            yield feed
        else:
            for start in range(0, count, step):
                places = np.arange(start, start + step)
                yield {name: x.take(places, 0, mode="wrap") for name, x in feed.items()}

    def run(self, batch: Mapping[str, Array]) -> Arrays:
        feeds, (count, step) = list(self.feeds(batch)), self._sizes(batch)
        with self._in_runtime("run"):
            results = [self.session.run(None, feed) for feed in feeds]
        outputs = {}
        for name, parts in zip(self.outputs, zip(*results, strict=True), strict=True):
            if count != step and self.lists_boxes(name):
                for index, rows in enumerate(parts):
                    rows[..., IMAGE] += index * step
                rows = np.concatenate(parts, axis=2)
                outputs[name] = rows[:, :, rows[0, 0, :, IMAGE] < count]
            elif count != step and parts[0].shape[:1] == (step,):
                outputs[name] = np.concatenate(parts)[:count]
            else:
                outputs[name] = parts[0]
        return outputs

    def _sizes(self, batch: Mapping[str, Array]) -> tuple[int, int]:
        """Of the batch, and of those that the file takes."""
        first = next(iter(self.inputs.values()))
        count = len(batch[first.name])
        return count, first.dims[0] if isinstance(first.dims[0], int) else count

    @contextmanager
    def _in_runtime(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
            raise FileError(f"ONNX Runtime cannot {action} {self.origin}: {error}") from None


def _dims(port: Any) -> Dims:
    return tuple("?" if size is None else size for size in port.shape)


def _list_in(metadata: Mapping[str, str], key: str) -> list[Any]:
    """Another program may use the same key in its own way."""
    try:
        found = json.loads(metadata.get(key, "[]"))
    except ValueError:
        return []
    return found if isinstance(found, list) else []


def are_probabilities(x: Array, axis: int = 1) -> bool:
    is_split = x.ndim > axis and x.shape[axis] > 1
    return bool(is_split and (x >= 0).all() and np.allclose(x.sum(axis), 1, atol=0.01))
