"""Telling SSD's relatives from it by the number of priors that a net makes offsets for."""

from collections.abc import Iterator

from pycaffe_lite.core import NetError
from pycaffe_lite.core.layer import describe
from pycaffe_lite.dialects.ssd.priors import PriorBox
from pycaffe_lite.schema import messages as pb

_READERS = {"DetectionOutput": "detection_output_param", "MultiBoxLoss": "multibox_loss_param"}
"""The layers that take offsets first and priors third, and their settings."""


def shown_by_counts(
    net: pb.NetParameter, relative: type[PriorBox]
) -> Iterator[tuple[pb.LayerParameter, list[pb.LayerParameter], str]]:
    """Each reader whose offsets fit that class's priors but not SSD's, its PriorBoxes, and why."""
    for reader, heads, priors in _readers(net):
        p = getattr(reader, _READERS[reader.type])
        each = 4 if p.share_location else 4 * max(p.num_classes, 1)
        needed = [head.convolution_param.num_output / each for head in heads]
        try:
            usual, own = (
                [len(kind.cell_boxes(layer.prior_box_param)) for layer in priors]
                for kind in (PriorBox, relative)
            )
        except NetError:  # The layer will say so itself.
            continue
        if needed == own != usual:
            i = next(i for i, count in enumerate(own) if count != usual[i])
            reason = (
                f"{describe(reader)} needs {own[i]} priors a cell from layer '{priors[i].name}', "
                f"where SSD makes {usual[i]}"
            )
            yield reader, priors, reason


def _readers(
    net: pb.NetParameter,
) -> Iterator[tuple[pb.LayerParameter, list[pb.LayerParameter], list[pb.LayerParameter]]]:
    """Each with the convolutions that make its offsets and the layers that make its priors."""
    makers: dict[str, list[pb.LayerParameter]] = {}
    for layer in net.layer:
        sources = [makers.get(name, []) for name in layer.bottom]
        if layer.type in _READERS and len(sources) > 2:
            yield layer, sources[0], sources[2]
        if layer.type == "PriorBox" or layer.HasField("convolution_param"):
            made_by = [layer]
        else:
            parts = sources if layer.type == "Concat" else sources[:1]
            made_by = list({id(maker): maker for part in parts for maker in part}.values())
        makers.update(dict.fromkeys(layer.top, made_by))
