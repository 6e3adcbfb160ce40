"""Nets whose export would match them, and yet not be the model that the user means."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from pycaffe_lite.core.layer import Layer, describe, layer_type_list
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.registry import LOWERINGS, kind_of
from pycaffe_lite.layers.convolution import Deconvolution, Filtering
from pycaffe_lite.layers.dense import Embed, InnerProduct
from pycaffe_lite.layers.pooling import Pooling
from pycaffe_lite.layers.recurrent import Recurrent
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb

Grid = tuple[Fraction, Fraction]
"""Along a blob's last axis, the step between its cells and the first one's place, in pixels."""


def unsupported(specs: Iterable[pb.LayerParameter]) -> str:
    types = set(layer_type_list())
    return ", ".join(
        describe(spec) for spec in specs if kind_of(spec) not in LOWERINGS or spec.type not in types
    )


def refuse_unsupported(specs: Iterable[pb.LayerParameter]) -> None:
    if names := unsupported(specs):
        raise ExportError(f"there is no ONNX form for {names}")


def refuse_blank_weights(net: Net, source: Net) -> None:
    """`net` has the weights of `source`. Deploy nets seldom have fillers, so they start at 0."""
    if skipped := [f"'{name}'" for name in source.loading_gaps.names() if name in net.params]:
        raise ExportError(f"the weights files had nothing for {', '.join(skipped)}")
    linear = (
        x for x in net.core_layers if isinstance(x, Filtering | InnerProduct | Embed | Recurrent)
    )
    if blank := [str(x) for x in linear if not x.blobs[0].values.read_on_host().any()]:
        raise ExportError(f"the weights of {', '.join(blank)} are all 0: load or train them first")


def refuse_unusable(net: Net, outputs: list[str]) -> None:
    if not set(net.inputs).isdisjoint(outputs):
        raise ExportError("an input is changed in place and is also an output; rename that top")
    for parameter in net.parameters:
        if not np.isfinite(parameter.blob.values.read_on_host()).all():
            raise ExportError(f"{parameter.owner} has weights that are not finite")
    if crops := _ambiguous_crops(net):
        raise ExportError(
            "with no crop_param, BVLC's Crop starts at 0, but that of HED and the first FCNs "
            f"aligns its bottoms. Give the offset that the model was trained with: {crops}"
        )


def _ambiguous_crops(net: Net) -> str:
    """Each Crop without settings whose bottoms do not line up at offset 0."""
    grids: dict[str, Grid] = {}
    found = []
    for node in net.nodes:
        layer, spec = node.layer, node.layer.spec
        bottoms = [grids[name] for name in spec.bottom] or [(Fraction(1), Fraction(0))]
        grid = bottoms[0]
        if layer.type == "Crop":
            (step, start), (model_step, model_start) = bottoms
            offset = (model_start - start) // step
            spare = node.bottom[0].shape[-1] - node.top[0].shape[-1]
            if not spec.HasField("crop_param") and step == model_step and 0 < offset <= spare:
                found.append(f"{offset} aligns '{spec.top[0]}'")
            grid = bottoms[1]
        grids.update(dict.fromkeys(spec.top, _moved(grid, layer)))
    return ", ".join(found)


def _moved(grid: Grid, layer: Layer) -> Grid:
    if not isinstance(layer, Filtering | Pooling) or not layer.window.kernel:
        return grid
    (step, start), win = grid, layer.window
    center = Fraction(win.extent[-1] - 1, 2) - win.pad[-1]
    if isinstance(layer, Deconvolution):
        return step / win.stride[-1], start - center * step / win.stride[-1]
    return step * win.stride[-1], start + center * step
