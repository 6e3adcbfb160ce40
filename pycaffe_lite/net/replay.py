"""Running a net without going through Python for each kernel.

Layers that launch the same kernels each time form stretches. Once a stretch has run on the same
memory a few times, the backend records its kernels, and later passes launch that recording.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any

from pycaffe_lite import backends
from pycaffe_lite.core import Array, Blob, Layer
from pycaffe_lite.core.memory_use import DeviceUse
from pycaffe_lite.net.fusion import Step
from pycaffe_lite.net.host_replay import HostReplay
from pycaffe_lite.net.node import Node

_REHEARSALS = 2
"""So a net that gets a new size on most calls does not pay for recordings."""


class Replay:
    """Does `work`, which must launch the same kernels for as long as `state` stays equal."""

    _recording: Callable[[], Any] | None

    def __init__(self, work: Callable[[], Any], state: Callable[[], object]) -> None:
        self._work, self._state = work, state
        self._begin(None)

    def __call__(self) -> Any:
        ops = backends.current()
        if not ops.on_device:
            return self._work()
        if (state := (ops, self._state())) != self._rehearsed_in or self._use.has_moved():
            self._begin(state)
        if self._rehearsals == _REHEARSALS:
            self._rehearsals += 1  # If the backend declines, it is not asked again.
            self._use.send_inputs()
            self._recording = ops.record(self._work)
        if self._recording is None:
            return self._rehearse()
        self._use.send_inputs()
        self._use.mark_outputs()
        return self._recording()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy of a net has other memory, and so starts afresh."""
        return Replay, (self._work, self._state)

    def _begin(self, state: object) -> None:
        self._rehearsed_in, self._rehearsals, self._use = state, 0, DeviceUse()
        self._recording = None

    def _rehearse(self) -> Any:
        with DeviceUse() as use:
            result = self._work()
        self._use = use
        self._rehearsals = 0 if use.touched_host else self._rehearsals + 1
        return result


class Stretch:
    """Steps that run as one recording. They check their values beforehand."""

    def __init__(self, steps: Sequence[Step], replay: Callable[..., Callable[[], Any]]) -> None:
        nodes = [node for step in steps for node in _nodes_of(step)]
        self._checked = [n for n in nodes if type(n.layer).check_values is not Layer.check_values]
        self._forward = replay(partial(_forward, steps), partial(_state, nodes))
        self._backward = replay(partial(_backward, steps), partial(_state, nodes))
        self._has_backward = any(node.op.needs_backward or node.op.blocked for node in nodes)

    def forward(self) -> Array | float:
        for node in self._checked:
            if node.layer.checks_bottoms:
                node.reshape()
            node.check_values()
        return self._forward()

    def backward(self) -> None:
        for node in self._checked:
            if node.layer.checks_bottoms and node.op.needs_backward:
                node.check_shapes()
                node.check_values()
        if self._has_backward:
            self._backward()


def _forward(steps: Sequence[Step]) -> Array | float:
    return total([step.forward(checked=True) for step in steps])


def _backward(steps: Sequence[Step]) -> None:
    for step in reversed(steps):
        step.backward(checked=True)


def _state(nodes: Sequence[Node]) -> object:
    blobs = (blob for node in nodes for blob in (*node.bottom, *node.top, *node.layer.blobs))
    return [node.reshapes for node in nodes], layout(blobs)


def for_device(steps: Sequence[Step]) -> list[Step | Stretch]:
    return _in_stretches(steps, _needs_host, Replay)


def for_host(steps: Sequence[Step]) -> list[Step | Stretch]:
    return _in_stretches(steps, _needs_python, partial(HostReplay, workspace={}))


def _in_stretches(
    steps: Sequence[Step], stands_alone: Callable[[Step], bool], replay: Callable[..., Any]
) -> list[Step | Stretch]:
    groups: list[list[Step]] = []
    for step in steps:
        joins = groups and not stands_alone(groups[-1][0]) and not stands_alone(step)
        if joins and not _nodes_of(step)[0].layer.checks_bottoms:
            groups[-1].append(step)
        else:
            groups.append([step])
    return [group[0] if stands_alone(group[0]) else Stretch(group, replay) for group in groups]


def layout(blobs: Iterable[Blob]) -> list[object]:
    """All about the blobs that decides which kernels run, and on what."""
    return [(b.values.shape, b.values.storage, b.grads.storage, b.needs_grad) for b in blobs]


def total(losses: Iterable[Array | float]) -> Array | float:
    """Leaves out the zeros of layers that have no loss, each of which would cost a kernel."""
    shares = [loss for loss in losses if not isinstance(loss, float) or loss]
    return reduce(add, shares) if shares else 0.0


def _nodes_of(step: Step) -> Sequence[Node]:
    return [step] if isinstance(step, Node) else step.nodes


def _needs_host(step: Step) -> bool:
    """A hidden bottom is filled only as its layer starts, too late for a check beforehand."""
    nodes = _nodes_of(step)
    return any(n.layer.needs_host or (n.layer.checks_bottoms and n.hidden) for n in nodes)


def _needs_python(step: Step) -> bool:
    return not all(
        node.layer.declares("uses_only_ops")
        and node.layer.uses_only_ops
        and not any(y.loss_weight for y in node.op.tops)
        for node in _nodes_of(step)
    )
