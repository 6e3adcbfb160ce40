"""The preprocessing that training used, and that which an export builds in."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.data.mean import read_mean
from pycaffe_lite.errors import ExportError, locating
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.options import Options
from pycaffe_lite.export.stripping import Stripped
from pycaffe_lite.files import StrPath, locate, refuse_overwriting
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.schema import messages as pb


@dataclass(frozen=True)
class Preprocessing:
    """(x[:, order] − mean) · scale."""

    order: list[int] | None
    mean: Array | None
    scale: Array | None

    @property
    def fits_one_size(self) -> bool:
        return any(x is not None and x[0].size > 1 for x in (self.mean, self.scale))

    def apply(self, x: Array) -> Array:
        x = x if self.order is None else x[:, self.order]
        x = x if self.mean is None else x - self.mean
        return x if self.scale is None else x * self.scale

    def lower(self, g: OnnxGraph, x: Tensor) -> Tensor:
        x = x if self.order is None else g.op("Gather", x, g.int64(self.order), axis=1)
        x = x if self.mean is None else g.op("Sub", x, g.floats(self.mean, "mean"))
        return x if self.scale is None else g.op("Mul", x, g.floats(self.scale, "scale"))

    def __str__(self) -> str:
        steps = {"channel_order": self.order, "mean": self.mean, "scale": self.scale}
        return " ".join(f"{name}: {_text(v)}" for name, v in steps.items() if v is not None)


def _text(values: Any) -> str:
    array = np.asarray(values)
    return "image" if array.size > len(array) else ",".join(map(str, array.flat))


def training_transforms(stripped: Stripped) -> dict[str, str]:
    """By input, the `transform_param` of its TRAIN layer or, if it has none, of its own."""
    found = _transforms(stripped, stripped.original.state.phase) | _transforms(stripped, pb.TRAIN)
    return {name: text_format.MessageToString(p, as_one_line=True) for name, p in found.items()}


def _transforms(stripped: Stripped, phase: int) -> dict[str, pb.TransformationParameter]:
    return {
        layer.top[0]: layer.transform_param
        for layer in (op.spec for op in in_phase(stripped.original, None, phase).ops)
        if layer.top and layer.top[0] in stripped.net.inputs and layer.transform_param.ListFields()
    }


def plan_preprocessing(
    stripped: Stripped, options: Options, output: StrPath
) -> dict[str, Preprocessing]:
    """By input. A mean or a scale among the options overrides the data layer's."""
    net = stripped.net
    image = next((name for name in net.inputs if len(net.blobs[name].shape) == 4), net.inputs[0])
    wishes: dict[str, dict[str, Any]] = {}
    if options.get("preprocess"):
        if not (transforms := _transforms(stripped, stripped.original.state.phase)):
            raise ExportError(
                "no data layer has a transform_param; give a mean and a scale instead"
            )
        for name, p in transforms.items():
            wishes[name] = {"mean": list(p.mean_value) or None, "scale": p.scale}
            if p.mean_file and (name != image or options.get("mean") is None):
                wishes[name]["mean"] = locate(p.mean_file, net.defined_in)
    for key in ("channel_order", "mean", "scale"):
        if (value := options.get(key)) is not None:
            wishes.setdefault(image, {})[key] = value

    plans = {}
    for name, wish in wishes.items():
        shape, mean = net.blobs[name].shape, wish.get("mean")
        if isinstance(mean, str | os.PathLike):
            refuse_overwriting(output, [mean])
            mean = read_mean(mean)
        with locating(f"input '{name}' {shape}"):
            if len(shape) < 2:
                raise ExportError("it has no channels to preprocess")
            plans[name] = Preprocessing(
                _order(wish.get("channel_order"), shape[1]),
                _operand("mean", mean, shape),
                _operand("scale", wish.get("scale"), shape),
            )
    return plans


def _order(order: Any, channels: int) -> list[int] | None:
    if order is not None and sorted(order) != list(range(channels)):
        raise ExportError(f"channel_order {order} must have each of 0 to {channels - 1} once")
    return None if order is None else list(map(int, order))


def _operand(role: str, values: Any, shape: Shape) -> Array | None:
    """Shaped to broadcast over one sample. An image is cropped at its center, as in TEST."""
    if values is None:
        return None
    try:
        array = np.array(values, np.float32, ndmin=1)
    except (TypeError, ValueError):
        raise ExportError(f"the {role} must be numbers, not {values!r}") from None
    if not np.isfinite(array).all() or (role == "scale" and not array.all()):
        raise ExportError(f"the {role} must be finite{' and not 0' * (role == 'scale')}")
    if array.size == len(array) and len(array) in (1, shape[1]):
        return array.reshape(-1, *(1 for _ in shape[2:]))
    spare = [have - need for have, need in zip(array.shape, shape[1:], strict=False)]
    if array.ndim != len(shape) - 1 or spare[0] or min(spare) < 0:
        raise ExportError(f"a {role} of shape {array.shape} does not fit it")
    return array[tuple(slice(n // 2, n // 2 + m) for n, m in zip(spare, shape[1:], strict=True))]
