"""The V1 type CROP, of the first FCNs and torrvision/caffe. BVLC never had it."""

from collections.abc import Sequence

from pycaffe_lite.core.registry import BVLC
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import V1_UPGRADES


def mark_crops(layers: Sequence[pb.LayerParameter]) -> None:
    """It aligns its bottoms. Such a file is older than HED, so its loss is not the balanced one."""
    if any(layer.type == "Crop" for layer in layers):
        for layer in layers:
            if fork := {"Crop": "hed", "SigmoidCrossEntropyLoss": BVLC}.get(layer.type):
                layer.fork = fork


V1_UPGRADES.append(mark_crops)
