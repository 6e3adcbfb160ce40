"""pycaffe's underscore names, which scripts use to reach layers and blobs by position."""

from collections.abc import Iterable

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.errors import NetError
from pycaffe_lite.net.passes import Passes
from pycaffe_lite.net.splits import top_names


class Positions(Passes):
    """The part of Net that has them."""

    inputs: list[str]
    outputs: list[str]
    blob_loss_weights: dict[str, float]

    @property
    def _layer_names(self) -> list[str]:
        return [node.layer.name for node in self.nodes]

    @property
    def _blob_names(self) -> list[str]:
        return list(self.blobs)

    @property
    def _blobs(self) -> list[Blob]:
        return list(self.blobs.values())

    @property
    def _blob_loss_weights(self) -> list[float]:
        return [self.blob_loss_weights[name] for name in self.blobs]

    @property
    def _inputs(self) -> list[int]:
        return self._blob_ids(self.inputs)

    @property
    def _outputs(self) -> list[int]:
        return self._blob_ids(self.outputs)

    def _bottom_ids(self, layer: int) -> list[int]:
        return self._blob_ids(self.nodes[layer].layer.spec.bottom)

    def _top_ids(self, layer: int) -> list[int]:
        return self._blob_ids(top_names(self.nodes[layer].layer.spec))

    def _forward(self, start: int, end: int) -> float:
        self._check_span(start, end)
        return self.run_forward(start, end)

    def _backward(self, start: int, end: int) -> None:
        self._check_span(end, start)
        self.run_backward(end, start)

    def _blob_ids(self, names: Iterable[str]) -> list[int]:
        return list(map(self._blob_names.index, names))

    def _check_span(self, first: int, last: int) -> None:
        if first < 0 or not -1 <= last < len(self.nodes):
            raise NetError(f"layers are numbered 0 to {len(self.nodes) - 1}, not {first} to {last}")
