"""How positions in one NetSpec top correspond to those in another, and the Crop that aligns them.

A map (axis, scale, shift) takes position x to scale·x + shift, on the axes after `axis`. An axis
of None fits any other.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pycaffe_lite.compat.net_spec import Function, Top, layers
from pycaffe_lite.errors import NetError

Map = tuple[int | None, Any, Any]
_IDENTITY: Map = (None, 1, 0)

PASS_THROUGH_LAYERS = [
    *("AbsVal", "BNLL", "Clip", "ELU", "Exp", "Log", "Power", "PReLU", "ReLU", "Sigmoid"),
    *("Swish", "TanH", "Threshold", "BatchNorm", "Bias", "LRN", "MVN", "Scale"),
    *("Dropout", "Eltwise", "Split"),
]
"""The types that move nothing. Scripts append their own."""


class UndefinedMapException(NetError):
    """A layer does not keep positions."""


class AxisMismatchException(NetError):
    """Two layers take different axes to be spatial."""


class CropError(NetError, AssertionError):
    """No Crop aligns the two tops. pycaffe's callers expect an AssertionError."""


def conv_params(fn: Function) -> tuple[int, Any, Any, Any]:
    """The axis, stride, dilated kernel size and padding of a layer with a sliding window."""
    p = _settings(fn, "convolution_param", "pooling_param")

    def sizes(field: str, prefix: str, default: int) -> Any:
        if f"{prefix}_h" in p or f"{prefix}_w" in p:
            return np.array([p.get(f"{prefix}_{side}", default) for side in "hw"])
        return np.atleast_1d(p.get(field, default))

    if not (kernel := sizes("kernel_size", "kernel", 0)).all():
        raise UndefinedMapException(f"a {fn.type_name} layer has no kernel size")
    extent = np.atleast_1d(p.get("dilation", 1)) * (kernel - 1) + 1
    return p.get("axis", 1), sizes("stride", "stride", 1), extent, sizes("pad", "pad", 0)


def crop_params(fn: Function) -> tuple[int, Any]:
    """The first cropped axis, and the offsets."""
    p = _settings(fn, "crop_param")
    return p.get("axis", 2), np.atleast_1d(p.get("offset", 0))


def coord_map(fn: Function) -> Map:
    """From a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, 1, -offset
    if fn.type_name not in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        raise UndefinedMapException(f"a {fn.type_name} layer does not keep positions")
    axis, stride, extent, pad = conv_params(fn)
    to_window_centre = (axis, stride, (extent - 1) / 2 - pad)
    return to_window_centre if fn.type_name == "Deconvolution" else inverse(to_window_centre)


def compose(base_map: Map, next_map: Map) -> Map:
    """x → base_map(next_map(x))."""
    (axis, scale, shift), (inner_axis, inner_scale, inner_shift) = base_map, next_map
    if len({axis, inner_axis} - {None}) > 1:
        raise AxisMismatchException(f"one layer works after axis {axis}, another {inner_axis}")
    return inner_axis if axis is None else axis, scale * inner_scale, scale * inner_shift + shift


def inverse(coord_map: Map) -> Map:
    axis, scale, shift = coord_map
    return axis, 1 / scale, -shift / scale


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """Goes by way of the nearest top that both derive from."""
    to_source = dict(_ancestors(top_from))
    for ancestor, to_target in _ancestors(top_to):
        if ancestor in to_source:
            return compose(to_target, inverse(to_source[ancestor]))
    raise NetError("no chain of layers that keep positions links the two tops")


def crop(top_from: Top, top_to: Top) -> Any:
    """The part of `top_from` that lies over `top_to`."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offset = -np.atleast_1d(shift)
    whole = np.rint(offset).astype(int)
    if not np.allclose(scale, 1):
        raise CropError(f"the tops differ in scale, by a factor of {scale}")
    if whole.min() < 0 or not np.allclose(offset, whole):
        raise CropError(f"the offset would be {offset}, which is negative or not whole")
    first_axis = 2 if axis is None else axis + 1
    return layers.Crop(top_from, top_to, crop_param={"axis": first_axis, "offset": whole.tolist()})


def _settings(fn: Function, *blocks: str) -> dict[str, Any]:
    """They may be given bare, or in their block."""
    return fn.params | {k: v for block in blocks for k, v in fn.params.get(block, {}).items()}


def _ancestors(top: Top) -> Iterator[tuple[Top, Map]]:
    """Each with its map to `top`, nearest first. All paths from one are taken to agree."""
    maps, queue = {top: _IDENTITY}, [top]
    for current in queue:
        yield current, maps[current]
        try:
            onward = compose(maps[current], coord_map(current.fn))
        except UndefinedMapException:
            continue
        # A Crop's second bottom gives only a size.
        for bottom in current.fn.inputs[: 1 if current.fn.type_name == "Crop" else None]:
            if bottom not in maps:
                maps[bottom] = onward
                queue.append(bottom)
