"""The preprocessing that training used, and that which an export builds in."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.data.mean import read_mean
from pycaffe_lite.data.resampling import to_bytes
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

    order: list[int] | None = None
    mean: Array | None = None
    scale: Array | None = None
    takes_bytes: bool = False
    """Whether x comes as NHWC bytes."""

    @property
    def fits_one_size(self) -> bool:
        return any(x is not None and x[0].size > 1 for x in (self.mean, self.scale))

    def as_taken(self, x: Array) -> Array:
        """From NCHW floats."""
        return to_bytes(x.transpose(0, 2, 3, 1)) if self.takes_bytes else x

    def undo(self, x: Array) -> Array:
        """NCHW floats that give x."""
        x = x if self.scale is None else x / self.scale
        x = x if self.mean is None else x + self.mean
        return x if self.order is None else x[:, np.argsort(self.order)]

    def apply(self, x: Array) -> Array:
        x = x.transpose(0, 3, 1, 2).astype(np.float32) if self.takes_bytes else x
        x = x if self.order is None else x[:, self.order]
        x = x if self.mean is None else x - self.mean
        return x if self.scale is None else x * self.scale

    def lower(self, g: OnnxGraph, x: Tensor) -> Tensor:
        x = g.op("Transpose", g.cast(x), perm=[0, 3, 1, 2]) if self.takes_bytes else x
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
    found = transforms(stripped, stripped.original.state.phase) | transforms(stripped, pb.TRAIN)
    return {name: text_format.MessageToString(p, as_one_line=True) for name, p in found.items()}


def transforms(stripped: Stripped, phase: int) -> dict[str, pb.TransformationParameter]:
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
    found = transforms(stripped, stripped.original.state.phase)
    if options.get("preprocess") and not found:
        raise ExportError("no data layer has a transform_param; give a mean and a scale instead")
    if options.get("uint8"):
        if len(net.blobs[image].shape) != 4:
            raise ExportError("uint8 is for images, and no input has four axes")
        wishes[image] = {}
    for name, p in found.items():
        if options.get("preprocess") or name in wishes:  # Bytes cannot come scaled.
            wishes[name] = {"scale": p.scale}
            if name != image or options.get("mean") is None:
                wishes[name]["mean"] = mean_of(p, net.defined_in)
    for key in ("channel_order", "mean", "scale"):
        if (value := options.get(key)) is not None:
            wishes.setdefault(image, {})[key] = value

    plans = {}
    for name, wish in wishes.items():
        if isinstance(mean := wish.get("mean"), str | os.PathLike):
            refuse_overwriting(output, [mean])
        steps = steps_for(name, net.blobs[name].shape, **wish)
        plans[name] = replace(steps, takes_bytes=name == image and bool(options.get("uint8")))
    return plans


def mean_of(p: pb.TransformationParameter, defined_in: Path | None) -> Path | list[float] | None:
    return locate(p.mean_file, defined_in) if p.mean_file else list(p.mean_value) or None


def steps_for(
    name: str, shape: Shape, mean: Any = None, scale: Any = None, channel_order: Any = None
) -> Preprocessing:
    """For an input of that name and shape."""
    mean = read_mean(mean) if isinstance(mean, str | os.PathLike) else mean
    with locating(f"input '{name}' {shape}"):
        if len(shape) < 2:
            raise ExportError("it has no channels to preprocess")
        order = _order(channel_order, shape[1])
        return Preprocessing(order, _operand("mean", mean, shape), _operand("scale", scale, shape))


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
