"""Setting up one layer on shapes alone."""

import re
from collections.abc import Sequence
from pathlib import Path

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.fillers import fill
from pycaffe_lite.core.layer import describe
from pycaffe_lite.core.registry import layer_class
from pycaffe_lite.errors import NetError, locating
from pycaffe_lite.net.deploy import fillers
from pycaffe_lite.net.gradients import plan_backward
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import collect_parameters
from pycaffe_lite.net.splits import is_in_place, loss_weights, top_names
from pycaffe_lite.schema import messages as pb

# The first two have no size in common. The others are for layers that need another rank.
_TRIAL_SHAPES = [(2, 96, 64, 64), (3, 35, 45, 45), (4,), (4, 8), (1, 4, 8), (2, 8, 16, 16, 16)]


def make_node(spec: pb.LayerParameter, shapes: Sequence[Shape], defined_in: Path) -> Node:
    """Its blobs take no memory until they are filled, so it gets no fillers."""
    spec = pb.copy_of(spec)
    for block, name, _ in fillers(spec):
        if name != "data_filler":
            block.ClearField(name)
    layer = layer_class(spec)(spec, defined_in)
    bottom, top = list(map(Blob, shapes)), [Blob() for _ in top_names(spec)]
    return Node(layer, bottom, top, loss_weights(spec))


def set_up(node: Node) -> None:
    """Raises what a net would, as far as that depends on this layer alone."""
    node.setup()
    for index, (x, y) in enumerate(zip(node.bottom, node.top, strict=False)):
        if is_in_place(node.layer.spec, index) and x.shape != y.shape:
            raise NetError(f"{node.layer}: it cannot turn {x.shape} into {y.shape} in place")
    collect_parameters([node.layer])
    plan_backward([node], force=False)


def check_without_shapes(spec: pb.LayerParameter, defined_in: Path) -> None:
    """An error that is the same for unlike inputs, and that none avoids, lies in the settings."""
    errors = []
    for shape in _TRIAL_SHAPES:
        try:
            set_up(make_node(spec, [shape] * len(spec.bottom), defined_in))
        except NetError as error:
            errors.append(str(error))
        else:
            return
    wordings = [re.sub(r"\d+", "", error) for error in set(errors)]
    # The same words with other numbers show that the error depends on the number of axes.
    if errors[0] == errors[1] and wordings.count(re.sub(r"\d+", "", errors[0])) == 1:
        raise NetError(errors[0])


def check_filler(
    spec: pb.LayerParameter, name: str, filler: pb.FillerParameter, weights: Shape | None
) -> None:
    """Fills a thin slice of the weights, or else one value, which any valid filler can fill."""
    if name == "weight_filler" and weights:
        shape = (weights[0], 1, *weights[2:])
    else:
        shape, filler = (1, 1, 1, 1), pb.copy_of(filler)
        filler.sparse = min(filler.sparse, 1)
    with locating(f"{describe(spec)}: {name}"):
        fill(Blob(shape), filler)
