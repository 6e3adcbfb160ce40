"""A Crop that has no settings, and finds the offset at which its bottoms line up."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from pycaffe_lite.core import NetError, register
from pycaffe_lite.core.layer import describe
from pycaffe_lite.dialects.settling import COMPLETIONS, NET_EVIDENCE
from pycaffe_lite.layer_types import shaping
from pycaffe_lite.layer_types.geometry import per_axis
from pycaffe_lite.schema import messages as pb


@register("Crop")
class Crop(shaping.Crop):
    """`write_offsets` has put the offset in its settings."""


class _Grid(NamedTuple):
    """Where a blob's cells lie along one axis, in pixels of the net's input."""

    step: Fraction = Fraction(1)
    start: Fraction = Fraction(0)
    is_overpadded: bool = False
    """Whether a window on the way saw only padding, which is of use only to crop into."""
    is_upsampled: bool = False


def _after(grid: _Grid, layer: pb.LayerParameter, axis: int) -> _Grid:
    if layer.type == "Crop":
        return grid._replace(start=grid.start + grid.step * _given_offset(layer, axis))
    p = layer.pooling_param if layer.HasField("pooling_param") else layer.convolution_param
    try:
        kernel = per_axis(p, "kernel_size", 2)[axis]
        stride, pad = per_axis(p, "stride", 2, default=1)[axis], per_axis(p, "pad", 2, 0)[axis]
        dilation = per_axis(layer.convolution_param, "dilation", 2, default=1)[axis]
    except NetError:  # It slides no window over a plane.
        return grid
    center = Fraction(dilation * (kernel - 1), 2) - pad
    if layer.type == "Deconvolution":
        step = grid.step / stride
        return grid._replace(step=step, start=grid.start - center * step, is_upsampled=True)
    is_overpadded = grid.is_overpadded or pad > dilation * (kernel - 1)
    return _Grid(
        grid.step * stride, grid.start + center * grid.step, is_overpadded, grid.is_upsampled
    )


def _given_offset(layer: pb.LayerParameter, axis: int) -> int:
    return int([0, 0, *(2 * list(layer.crop_param.offset))][axis - 2])


def _is_bare(layer: pb.LayerParameter) -> bool:
    return layer.type == "Crop" and len(layer.bottom) == 2 and not layer.HasField("crop_param")


def _bare_crops(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, list[int] | None, bool]]:
    """Each with its aligning offset, or None if there is none, and if its input is as in an FCN."""
    grids: dict[str, list[_Grid]] = {}
    for layer in net.layer if any(map(_is_bare, net.layer)) else ():
        first, *others = [grids.get(name, [_Grid()] * 2) for name in layer.bottom or [""]]
        if _is_bare(layer):
            offsets = [(b.start - a.start) / a.step for a, b in zip(first, others[0], strict=True)]
            aligns = all(a.step == b.step for a, b in zip(first, others[0], strict=True))
            aligns &= all(offset.denominator == 1 and offset >= 0 for offset in offsets)
            is_fcn = first[1].is_overpadded and first[1].is_upsampled
            yield layer, list(map(int, offsets)) if aligns else None, is_fcn
        moved = [_after(grid, layer, axis) for axis, grid in enumerate(first)]
        grids.update(dict.fromkeys(layer.top, moved))


def overpadded_crops(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    for layer, offsets, is_fcn in _bare_crops(net):
        if is_fcn and offsets and any(offsets):
            yield layer, "hed", f"{describe(layer)} would otherwise keep upsampled padding"


def write_offsets(net: pb.NetParameter) -> None:
    """Also refuses a Crop that nothing has settled, if the two meanings differ on it."""
    for layer, offsets, _ in _bare_crops(net):
        if layer.fork == "hed":
            if offsets is None:
                raise NetError(f"{describe(layer)}: no whole offset lines its bottoms up")
            layer.crop_param.offset.extend(offsets)
        elif not layer.fork and offsets and any(offsets):
            raise NetError(
                f"{describe(layer)}: with no crop_param, BVLC's Crop starts at 0, but that of HED "
                f"and the first FCNs lines its bottoms up, here from {tuple(offsets)}; "
                "give --fork bvlc or --fork hed (in Python, fork=)"
            )


NET_EVIDENCE.append(overpadded_crops)
COMPLETIONS.append(write_offsets)
