"""A layer as a function of arrays."""

from collections.abc import Sequence
from copy import deepcopy

from pycaffe_lite.core import Array, Blob, Layer
from pycaffe_lite.core.storage import Storage
from pycaffe_lite.errors import locating


class Standalone:
    """A copy of a layer and its weights, which later edits and reshapes of the net leave alone."""

    def __init__(self, layer: Layer) -> None:
        copies = {id(blob.grads.storage): Storage() for blob in layer.blobs}
        for values in (blob.values for blob in layer.blobs):
            copies[id(values.storage)] = Storage.over(values.read().copy())
        self._layer = deepcopy(layer, copies)
        self._layer.overwritten_tops = set()

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
        bottom, top = list(map(Blob.over, inputs)), list(map(Blob.over, outputs))
        with locating(self._layer):
            self._layer.reshape(bottom, top)
            self._layer.forward(bottom, top)
        return [blob.values.read_any() for blob in top]
