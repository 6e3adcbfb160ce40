"""Random inputs that a net can take."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Role, Shape
from pycaffe_lite.export.registry import SAMPLERS, as_lowered, kind_of
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node

Draw = Callable[[Generator, Shape], Array]

DRAWS: list[Draw] = [
    lambda random, shape: random.standard_normal(shape),
    lambda random, shape: random.uniform(0.01, 1, shape),
    lambda random, shape: random.uniform(1, 255, shape),
]
"""What nets are trained on: centered values, fractions, and pixels."""


def sample_inputs(
    net: Net, shapes: Mapping[str, Shape], draw: Draw, random: Generator
) -> dict[str, Array]:
    """The net must have these shapes already, since a sampler needs its layer's."""
    feed = {name: draw(random, shape) for name, shape in shapes.items()}
    origins = net.graph.origins(through=lambda op: op.is_a(Role.ROUTING))
    for node in net.nodes[1:]:
        reached = [origins[x] & shapes.keys() for x in node.op.bottoms]
        for index, values in sample_bottoms(node, random) if any(reached) else ():
            feed.update({name: np.resize(values, shapes[name]) for name in reached[index]})
    return {name: np.asarray(values, np.float32) for name, values in feed.items()}


def sample_bottoms(node: Node, random: Generator) -> Iterator[tuple[int, Array]]:
    """Valid values for each bottom that has a sampler, by the bottom's position."""
    shapes, kind = [blob.shape for blob in node.bottom], kind_of(node.layer)
    for (type_name, index), sampler in SAMPLERS.items():
        if type_name == kind and index < len(shapes):
            yield (
                index % len(shapes),
                np.asarray(sampler(as_lowered(node.layer), shapes, random), np.float32),
            )
