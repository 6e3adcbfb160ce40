"""HED and the first FCNs: s9xie/hed. Their Crop has no settings, and aligns its bottoms."""

from collections.abc import Sequence
from fractions import Fraction

from pycaffe_lite.core import Layer
from pycaffe_lite.dialects.settling import DOUBTS, Step
from pycaffe_lite.layer_types.convolution import Deconvolution

Grid = tuple[Fraction, Fraction]
"""Along a blob's last axis, the step between its cells and the first one's place, in pixels."""


def ambiguous_crops(steps: Sequence[Step]) -> str:
    """Names each Crop without settings or a fork whose bottoms do not line up at offset 0."""
    grids: dict[str, Grid] = {}
    found = []
    for layer, bottom, top in steps:
        spec = layer.spec
        bottoms = [grids[name] for name in spec.bottom] or [(Fraction(1), Fraction(0))]
        grid = bottoms[0]
        if layer.type == "Crop":
            (step, start), (model_step, model_start) = bottoms
            offset, spare = (model_start - start) // step, bottom[0].shape[-1] - top[0].shape[-1]
            is_settled = spec.HasField("crop_param") or spec.fork
            if not is_settled and step == model_step and 0 < offset <= spare:
                found.append(f"{offset} aligns '{spec.top[0]}'")
            grid = bottoms[1]
        grids.update(dict.fromkeys(spec.top, _moved(grid, layer)))
    if not found:
        return ""
    return (
        "with no crop_param, BVLC's Crop starts at 0, but that of HED and the first FCNs aligns "
        "its bottoms. Give --fork bvlc (in Python, fork=), or the offset that the model was "
        f"trained with: {', '.join(found)}"
    )


def _moved(grid: Grid, layer: Layer) -> Grid:
    if layer.window is None or not layer.window.kernel:
        return grid
    (step, start), win = grid, layer.window
    center = Fraction(win.extent[-1] - 1, 2) - win.pad[-1]
    if isinstance(layer, Deconvolution):
        return step / win.stride[-1], start - center * step / win.stride[-1]
    return step * win.stride[-1], start + center * step


DOUBTS.append(ambiguous_crops)
