"""Running a range of a net's layers, and telling those who watch."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.errors import NetError
from pycaffe_lite.net import debug, memory
from pycaffe_lite.net.exclusion import OneThread
from pycaffe_lite.net.fusion import Step, fused
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.net.replay import Replay, Stretch, in_stretches, layout, total

Callback = Callable[[int], object]
"""Is given a layer's position."""


class Passes:
    """The part of Net that runs it."""

    parameters: list[Parameter]

    def __init__(self, nodes: list[Node], blobs: dict[str, Blob], debug_info: bool) -> None:
        self.nodes, self.blobs, self.debug_info = nodes, blobs, debug_info
        self.debug_listeners: list[Callable[[debug.Reading], None]] = []
        """Under `debug_info`, they hear how large the values and gradients of each layer are."""
        self._callbacks: list[tuple[str, Callback]] = []
        self._whole = fused(nodes)
        self._whole_on_device = in_stretches(self._whole)
        learned = [parameter.blob for parameter in self.parameters]
        self._clear_diffs = Replay(partial(_clear, learned), partial(layout, learned))
        self.one_thread = OneThread()
        """Held, through `with`, by whatever runs the net."""
        self._fits_in_memory = False

    def run_forward(self, first: int = 0, last: int | None = None) -> float:
        """Runs layers by position, and returns their loss."""
        with self.one_thread:
            return self._run_forward(first, last)

    def _run_forward(self, first: int, last: int | None) -> float:
        span = self._between(first, last)
        if not self._fits_in_memory and len(span) == len(self.nodes):
            self.require_memory(backward=False)
        with np.errstate(all="ignore"):  # NaN and ∞ flow on as values; a solver stops at them.
            if self.debug_info or self._callbacks:
                loss = total(map(self._watched_forward, span))
            else:
                loss = total([step.forward() for step in self._steps(span)])
        if last is not None and last + 1 < len(self.nodes):
            for node in span:
                node.keep_tops(ran=span)
        return float(loss)

    def run_backward(self, first: int = 0, last: int | None = None) -> None:
        span = self._between(first, last)
        with self.one_thread, np.errstate(all="ignore"):
            if self.debug_info or self._callbacks:
                for node in reversed(span):
                    self._watched_backward(node)
            else:
                for step in reversed(self._steps(span)):
                    step.backward()
            if self.debug_info:
                self._tell([debug.parameter_norms(self.parameters)])

    def clear_param_diffs(self) -> None:
        with self.one_thread:
            self._clear_diffs()

    def reshape(self) -> None:
        """Carries a change in the inputs' shapes through the net. `forward` does so too."""
        with self.one_thread:
            for node in self.nodes:
                node.reshape()

    def require_memory(self, *, backward: bool) -> None:
        """Not at set-up, since a script may shrink the inputs, or want only the weights."""
        what = "a forward and backward pass" if backward else "a forward pass"
        try:
            memory.require(what, memory.passes(self.nodes, backward=backward))
        except NetError:
            self.reshape()
            memory.require(what, memory.passes(self.nodes, backward=backward))
        self._fits_in_memory = True

    def before_forward(self, callback: Callback) -> None:
        self._callbacks.append(("before_forward", callback))

    def after_forward(self, callback: Callback) -> None:
        self._callbacks.append(("after_forward", callback))

    def before_backward(self, callback: Callback) -> None:
        self._callbacks.append(("before_backward", callback))

    def after_backward(self, callback: Callback) -> None:
        self._callbacks.append(("after_backward", callback))

    def _between(self, first: int, last: int | None) -> list[Node]:
        return self.nodes[first : None if last is None else last + 1]

    def _steps(self, span: list[Node]) -> Sequence[Step | Stretch]:
        if len(span) < len(self.nodes):
            return fused(span)
        return self._whole_on_device if backends.current().on_device else self._whole

    def _watched_forward(self, node: Node) -> float:
        self._call("before_forward", node)
        loss = node.forward()
        if self.debug_info:
            self._tell(debug.after_forward(node))
        self._call("after_forward", node)
        return loss

    def _watched_backward(self, node: Node) -> None:
        self._call("before_backward", node)
        node.backward()
        if self.debug_info:
            self._tell(debug.after_backward(node, self.blobs))
        self._call("after_backward", node)

    def _call(self, moment: str, node: Node) -> None:
        for wanted, callback in self._callbacks:
            if wanted == moment:
                callback(self.nodes.index(node))

    def _tell(self, readings: Iterable[debug.Reading]) -> None:
        for reading in readings if self.debug_listeners else ():
            for listener in self.debug_listeners:
                listener(reading)


def _clear(blobs: list[Blob]) -> None:
    for blob in blobs:
        blob.grads.write().fill(0)
