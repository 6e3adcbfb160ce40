"""Runs the steps once, and notes the kernels that they launch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

import numpy as np

from pycaffe_lite.backends import operations
from pycaffe_lite.backends.arrays import Array, channels_last_view
from pycaffe_lite.backends.cpu.copying import (
    channels_last_input,
    channels_last_scratch,
    copy,
    copy_slice,
)
from pycaffe_lite.backends.cpu.finishing import finish_rows, finish_with, terms_for_rows
from pycaffe_lite.backends.cpu.plan.placement import place
from pycaffe_lite.backends.cpu.plan.products import launch_product
from pycaffe_lite.backends.cpu.plan.steps import Chain, steps_for
from pycaffe_lite.backends.cpu.pooling import pool
from pycaffe_lite.backends.cpu.recording import plain, repeating
from pycaffe_lite.backends.cpu.softmax import softmax
from pycaffe_lite.backends.cpu.team import Notes, let_workers_rest, noting
from pycaffe_lite.backends.cpu.workspace import flat, working_in
from pycaffe_lite.backends.operations import Instruction, Request, Tensor
from pycaffe_lite.backends.reference import Backend


class TunedPlans(Backend):
    compiles_passes = True

    def run_plan(self, request: Request) -> Sequence[Callable[[], object]]:
        takers = defaultdict(list)
        for tensor, take in request.outputs:
            takers[tensor].append(take)
        steps = steps_for(request)
        notes: Notes = []
        with working_in(request.workspace), noting(notes):
            arrays = {**request.inputs, **place(steps, set(takers))}

            def hand_over(tensors: Iterable[Tensor]) -> None:
                for tensor in tensors:
                    for take in takers.get(tensor, ()):
                        plain(take, arrays[tensor])

            hand_over(request.inputs)
            for step in steps:
                if isinstance(step, Chain):
                    _run_chain(step, arrays)
                else:
                    self._run_instruction(step, arrays, notes)
                hand_over(step.outputs)
            plain(let_workers_rest)
        return repeating(notes)

    def _run_instruction(
        self, step: Instruction, arrays: dict[Tensor, Array], notes: Notes
    ) -> None:
        xs, y = [arrays[x] for x in step.inputs], arrays[step.outputs[0]]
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
                base = channels_last_scratch("product", y.shape)
                self.lrn(channels_last_input("input", xs[0]), y, base, near)
            case operations.Call(function):
                with noting(None):
                    results = function(xs, [arrays[y] for y in step.outputs])
                for tensor, result in zip(step.outputs, results, strict=True):
                    arrays[tensor] = _in_order_of(result, flat(arrays[tensor]))
                _keep(results, ys := [arrays[y] for y in step.outputs])
                notes.append(lambda: _keep(function(xs, ys), ys))


def _run_chain(chain: Chain, arrays: dict[Tensor, Array]) -> None:
    x, y = arrays[chain.source], arrays[chain.output]
    residual = chain.residual and channels_last_input("residual", arrays[chain.residual])
    slope = 1 if chain.slope is None else chain.slope
    if chain.product:
        finish = finish_with(y.shape[1], chain.scale, chain.shift, slope, residual)
        launch_product(chain.product, x, y, finish)
    else:
        terms = terms_for_rows(y, chain.scale, chain.shift, slope)
        finish_rows(channels_last_input("input", x), y, terms, residual)


def _in_order_of(model: Array, memory: Array) -> Array:
    if model.flags.c_contiguous:
        return memory.reshape(model.shape)
    return channels_last_view(memory, model.shape)


def _keep(results: Sequence[Array], ys: Sequence[Array]) -> None:
    for result, y in zip(results, ys, strict=True):
        y[...] = result  # NumPy skips this if they are one and the same.
