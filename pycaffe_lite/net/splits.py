"""Checks how layers connect, and puts a Split after every top that has several readers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pycaffe_lite.core.layer import describe
from pycaffe_lite.core.registry import layer_class
from pycaffe_lite.errors import NetError, suggestion
from pycaffe_lite.schema import messages as pb


@dataclass
class _Top:
    writer: pb.LayerParameter
    index: int
    loss_weight: float
    readers: list[tuple[pb.LayerParameter, int]] = field(default_factory=list)

    @property
    def uses(self) -> int:
        return len(self.readers) + bool(self.loss_weight)


def top_names(layer: pb.LayerParameter) -> list[str]:
    """A loss layer without a top gets one, which nothing can read and which is no output."""
    return list(layer.top) or ["(automatic)"] * layer_class(layer).is_loss


def loss_weights(layer: pb.LayerParameter) -> list[float]:
    is_loss, count = layer_class(layer).is_loss, len(top_names(layer))
    if not layer.loss_weight:
        return [float(is_loss and index == 0) for index in range(count)]
    if len(layer.loss_weight) != count:
        raise NetError(
            f"{describe(layer)}: there are {len(layer.loss_weight)} loss weights for {count} tops"
        )
    return list(layer.loss_weight)


def is_in_place(layer: pb.LayerParameter, index: int) -> bool:
    return (
        index < min(len(layer.bottom), len(layer.top)) and layer.bottom[index] == layer.top[index]
    )


def with_splits(layers: Sequence[pb.LayerParameter]) -> list[pb.LayerParameter]:
    """Rewires `layers` to read from the new Splits, so that each top has at most one use."""
    result = []
    for layer, tops in zip(layers, _trace(layers), strict=True):
        result += [layer, *(_split(top) for top in tops if top.uses > 1)]
    return result


class Tracer:
    """Follows each blob's name to the layer that last wrote it, one link at a time."""

    def __init__(self) -> None:
        self._latest: dict[str, _Top] = {}

    def read(self, layer: pb.LayerParameter, index: int) -> None:
        if (name := layer.bottom[index]) not in self._latest:
            hint = suggestion(name, self._latest)
            raise NetError(f"{describe(layer)}: no earlier layer makes its bottom '{name}'{hint}")
        self._latest[name].readers.append((layer, index))

    def write(self, layer: pb.LayerParameter, index: int, loss_weight: float) -> _Top:
        earlier = self._latest.get(name := layer.top[index])
        self._latest[name] = _Top(layer, index, loss_weight)
        if earlier is not None:
            _check_overwrite(layer, index, earlier)
        return self._latest[name]


def _trace(layers: Sequence[pb.LayerParameter]) -> list[list[_Top]]:
    tracer, traced = Tracer(), []
    for layer in layers:
        weights = loss_weights(layer)
        for index in range(len(layer.bottom)):
            tracer.read(layer, index)
        traced.append([tracer.write(layer, i, weights[i]) for i in range(len(layer.top))])
    return traced


def _check_overwrite(layer: pb.LayerParameter, index: int, earlier: _Top) -> None:
    name = layer.top[index]
    if not is_in_place(layer, index):
        raise NetError(f"{describe(layer)}: {describe(earlier.writer)} already makes top '{name}'")
    if earlier.uses > 1:
        other = "the loss" if earlier.loss_weight else describe(earlier.readers[0][0])
        raise NetError(
            f"{describe(layer)}: it overwrites '{name}', which {other} also reads; "
            "give its top a new name"
        )


def _split(top: _Top) -> pb.LayerParameter:
    writer, blob = top.writer, top.writer.top[top.index]
    name = f"{blob}_{writer.name}_{top.index}_split"
    copies = [f"{name}_{use}" for use in range(top.uses)]
    split = pb.LayerParameter(
        name=name, type="Split", bottom=[blob], top=copies, phase=writer.phase
    )
    if top.loss_weight:  # The loss is the first use.
        split.loss_weight[:] = [top.loss_weight] + [0] * len(top.readers)
        writer.loss_weight[:] = loss_weights(writer)
        writer.loss_weight[top.index] = 0
    for (reader, index), copy in zip(top.readers, copies[-len(top.readers) :], strict=True):
        reader.bottom[index] = copy
    return split
