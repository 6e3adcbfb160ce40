"""Scores of a whole test that are not means over its batches."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from pycaffe_lite.core import Array, Layer, Shape
from pycaffe_lite.schema import messages as pb


class Remark(NamedTuple):
    """A line for the log."""

    text: str
    is_warning: bool = False


class Metric:
    """Gathers one output of a net, batch by batch. Defining a subclass puts it to use."""

    kinds: ClassVar[list[type["Metric"]]] = []

    def __init_subclass__(cls) -> None:
        Metric.kinds.append(cls)

    def __init__(self, settings: pb.SolverParameter) -> None:
        self.settings = settings

    @staticmethod
    def faults(settings: pb.SolverParameter) -> Iterator[str]:
        """What is wrong with the solver's fields that it reads."""
        yield from ()

    @staticmethod
    def takes(layer: Layer, shape: Shape, settings: pb.SolverParameter) -> bool:
        """Whether it scores an output of that layer and shape."""
        raise NotImplementedError

    def add(self, values: Array) -> None:
        """`values` is flat."""
        raise NotImplementedError

    def result(self) -> tuple[float, list[Remark]]:
        raise NotImplementedError


def metric_faults(settings: pb.SolverParameter) -> Iterator[str]:
    for kind in Metric.kinds:
        yield from kind.faults(settings)


def metric_for(layer: Layer, shape: Shape, settings: pb.SolverParameter) -> Metric | None:
    """None for an output whose score is its mean."""
    kinds = (kind for kind in Metric.kinds if kind.takes(layer, shape, settings))
    return next((kind(settings) for kind in kinds), None)
