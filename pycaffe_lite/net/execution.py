"""Runs a range of a net's layers, with its callbacks and its `debug_info` readings."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.core import Blob
from pycaffe_lite.graph import Graph
from pycaffe_lite.net import debug
from pycaffe_lite.net.fusion import Step, steps_of
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.net.planning import Plans
from pycaffe_lite.net.replay import Replay, Stretch, for_device, for_host, layout, total

Callback = Callable[[int], object]
"""Is given a layer's position."""


class Execution:
    def __init__(
        self, graph: Graph, nodes: list[Node], blobs: dict[str, Blob], parameters: list[Parameter]
    ) -> None:
        self._graph, self._nodes, self._blobs, self._parameters = graph, nodes, blobs, parameters
        self.debug_listeners: list[Callable[[debug.Reading], None]] = []
        self.callbacks: list[tuple[str, Callback]] = []
        """Each with its moment, such as "before_forward"."""
        self._whole = steps_of(graph, nodes)
        self._plans = Plans(graph)
        learned = [parameter.blob for parameter in parameters]
        self.clear_param_diffs = Replay(partial(_clear, learned), partial(layout, learned))

    def is_planned(self, span: Sequence[Node]) -> bool:
        return not self.callbacks and self._plans.apply_to(span)

    def forward(self, span: list[Node], debug_info: bool) -> float:
        with np.errstate(all="ignore"):  # NaN and ∞ flow on as values; a solver stops at them.
            if debug_info or self.callbacks:
                loss = total([self._watched_forward(node, debug_info) for node in span])
            elif self.is_planned(span):
                loss = total([step.forward() for step in self._plans.steps(span)])
            else:
                loss = total([step.forward() for step in self._steps(span)])
        # An in-place layer may be yet to run.
        if span and span[-1] is not self._nodes[-1] and not self._plans.suit_net:
            ran = {node.op for node in span}
            for node in span:
                for index, value in enumerate(node.op.tops):
                    if self._graph.overwriter(value) not in ran:
                        node.save_top(index)
        return float(loss)

    def backward(self, span: list[Node], debug_info: bool) -> None:
        with np.errstate(all="ignore"):
            if debug_info or self.callbacks:
                for node in reversed(span):
                    self._watched_backward(node, debug_info)
            else:
                for step in reversed(self._steps(span)):
                    step.backward()
            if debug_info:
                self._tell([debug.parameter_norms(self._parameters)])

    @cached_property
    def _whole_on_device(self) -> Sequence[Step | Stretch]:
        return for_device(self._whole)

    @cached_property
    def _whole_on_host(self) -> Sequence[Step | Stretch]:
        return for_host(self._whole)

    def _steps(self, span: list[Node]) -> Sequence[Step | Stretch]:
        if len(span) < len(self._nodes):
            return steps_of(self._graph, span)
        if backends.current().on_device:
            return self._whole_on_device
        return self._whole_on_host if backends.current().compiles_passes else self._whole

    def _watched_forward(self, node: Node, debug_info: bool) -> float:
        self._call("before_forward", node)
        loss = node.forward()
        if debug_info:
            self._tell(debug.after_forward(node))
        self._call("after_forward", node)
        return loss

    def _watched_backward(self, node: Node, debug_info: bool) -> None:
        self._call("before_backward", node)
        node.backward()
        if debug_info:
            self._tell(debug.after_backward(node, self._blobs))
        self._call("after_backward", node)

    def _call(self, moment: str, node: Node) -> None:
        for wanted, callback in self.callbacks:
            if wanted == moment:
                callback(self._nodes.index(node))

    def _tell(self, readings: Iterable[debug.Reading]) -> None:
        for reading in readings if self.debug_listeners else ():
            for listener in self.debug_listeners:
                listener(reading)


def _clear(blobs: list[Blob]) -> None:
    for blob in blobs:
        backends.current().clear(blob.grads.write())
