"""Runs the steps once, and notes the kernels that they launch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from pycaffe_lite.backends import operations
from pycaffe_lite.backends.arrays import Array, channels_last_view
from pycaffe_lite.backends.cpu import finishing, lrn
from pycaffe_lite.backends.cpu.copying import (
    channels_last_input,
    channels_last_scratch,
    copy,
    copy_slice,
)
from pycaffe_lite.backends.cpu.plan.placement import place
from pycaffe_lite.backends.cpu.plan.products import launch_product
from pycaffe_lite.backends.cpu.plan.steps import Chain, steps_for
from pycaffe_lite.backends.cpu.pooling import pool
from pycaffe_lite.backends.cpu.softmax import softmax
from pycaffe_lite.backends.cpu.team import Launches, Recording, noting
from pycaffe_lite.backends.cpu.workspace import flat, working_in
from pycaffe_lite.backends.operations import Instruction, Request
from pycaffe_lite.backends.reference import Backend


class TunedPlans(Backend):
    compiles_plans = True

    def run_plan(self, request: Request) -> Sequence[Callable[[], object]]:
        return _FirstRun(self, request).calls


class _FirstRun:
    def __init__(self, ops: Backend, request: Request) -> None:
        self.calls: list[Callable[[], object]] = []
        """Recordings, and between them what Python has to do."""
        self._ops, self._keeps_ties = ops, request.keeps_ties
        self._launches: Launches = []
        takers = defaultdict(list)
        for tensor, take in request.outputs:
            takers[tensor].append(take)
        steps = steps_for(request)
        with working_in(request.workspace), noting(self._launches):
            self._arrays = {**request.inputs, **place(steps, set(takers))}
            for step in (None, *steps):
                if isinstance(step, Chain):
                    self._run_chain(step)
                elif step:
                    self._run(step)
                for y in step.outputs if step else request.inputs:
                    for take in takers.get(y, ()):
                        self._end_recording(is_last=bool(steps) and step is steps[-1])
                        self._on_host(take, self._arrays[y])

    def _end_recording(self, is_last: bool = False) -> None:
        if self._launches:
            self.calls.append(Recording(self._launches, is_last=is_last))
            self._launches.clear()

    def _on_host(self, function: Callable[..., Any], *args: Any) -> None:
        self._end_recording()
        self.calls.append(partial(function, *args))
        with noting(None):
            function(*args)

    def _run_chain(self, chain: Chain) -> None:
        x, y = self._arrays[chain.source], self._arrays[chain.output]
        residual = chain.residual and channels_last_input("residual", self._arrays[chain.residual])
        slope = 1 if chain.slope is None else chain.slope
        finish = finishing.finish_with(y.shape[1], chain.scale, chain.shift, slope, residual)
        if chain.product:
            launch_product(chain.product, x, y, finish, self._keeps_ties)
        else:
            finishing.apply(channels_last_input("input", x), y, finish)

    def _run(self, step: Instruction) -> None:
        xs, y = [self._arrays[x] for x in step.inputs], self._arrays[step.outputs[0]]
        match step.operation:
            case operations.Pool(window, takes_maximum):
                pool(xs[0], y, window, takes_maximum)
            case operations.Softmax(axis):
                softmax(xs[0], y, axis)
            case operations.Reshape():
                copy(xs[0], y.reshape(xs[0].shape))
            case operations.Join(axis):
                ends = list(accumulate(x.shape[axis] for x in xs))
                for x, part in zip(xs, np.split(y, ends[:-1], axis), strict=True):
                    if not np.may_share_memory(x, y):
                        copy_slice(x, part)
            case operations.LRN(near):
                x, base = (
                    channels_last_input("input", xs[0]),
                    channels_last_scratch("product", y.shape),
                )
                if lrn.applies(near, x):
                    lrn.run(x, base, None, y, near)
                else:
                    self._on_host(self._ops.lrn, x, y, base, near)
            case operations.Call(function):
                self._end_recording()
                with noting(None):
                    results = function(xs, [self._arrays[y] for y in step.outputs])
                for tensor, result in zip(step.outputs, results, strict=True):
                    self._arrays[tensor] = _in_order_of(result, flat(self._arrays[tensor]))
                ys = [self._arrays[y] for y in step.outputs]
                _keep(results, ys)
                self.calls.append(lambda: _keep(function(xs, ys), ys))


def _in_order_of(model: Array, memory: Array) -> Array:
    if model.flags.c_contiguous:
        return memory.reshape(model.shape)
    return channels_last_view(memory, model.shape)


def _keep(results: Sequence[Array], ys: Sequence[Array]) -> None:
    for result, y in zip(results, ys, strict=True):
        y[...] = result  # NumPy skips this if they are one and the same.
