"""RNN and LSTM. ONNX's operators of those names cannot restart a sequence where `cont` says."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Layer, Shape
from pycaffe_lite.export.lowerings.dense import project
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers, samples
from pycaffe_lite.layer_types.recurrent import Recurrent

Cell = Callable[..., list[Tensor]]
"""From z, cont and the state other than h, to the next state. Each is (N, ...)."""


@lowers("RNN")
def rnn(g: OnnxGraph, layer: Recurrent, *bottoms: Tensor) -> list[Tensor]:
    """A Scan, with `cont`. Each run starts from zeros, unless `expose_hidden` is set."""
    h, *ends = _over_time(g, layer, bottoms, lambda z, cont: [g.op("Tanh", z)])
    weight, bias = layer.slots[-2:]
    return [g.op("Tanh", project(g, h, 2, weight.values.read_on_host(), bias)), *ends]


@lowers("LSTM")
def lstm(g: OnnxGraph, layer: Recurrent, *bottoms: Tensor) -> list[Tensor]:
    """A Scan, with `cont`. Each run starts from zeros, unless `expose_hidden` is set."""
    return _over_time(g, layer, bottoms, partial(_lstm_cell, g, 1))


@lowers("LSTMUnit")
def lstm_unit(g: OnnxGraph, layer: Layer, c: Tensor, z: Tensor, cont: Tensor) -> list[Tensor]:
    return _lstm_cell(g, 2, z, g.reshape(cont, [0, 0, 1]), c)[::-1]


@samples("RNN", bottom=1)
@samples("LSTM", bottom=1)
def continuations(layer: Layer, shapes: Sequence[Shape], random: Generator) -> Array:
    """Every third step starts a sequence, at another time in each stream."""
    return np.indices(shapes[1]).sum(axis=0) % 3 != 2


def _lstm_cell(g: OnnxGraph, axis: int, z: Tensor, cont: Tensor, c: Tensor) -> list[Tensor]:
    *gates, candidate = g.ops("Split", 4, z, axis=axis)
    i, f, o = (g.op("Sigmoid", gate) for gate in gates)
    kept = g.op("Mul", g.op("Mul", cont, f), c)
    c = g.op("Add", kept, g.op("Mul", i, g.op("Tanh", candidate)))
    return [g.op("Mul", o, g.op("Tanh", c)), c]


def _over_time(
    g: OnnxGraph, layer: Recurrent, bottoms: Sequence[Tensor], cell: Cell
) -> list[Tensor]:
    """Every step's h, and then the last state if it is exposed."""
    x, cont, *given = bottoms
    z = project(g, x, 2, layer.wx.values.read_on_host(), layer.bias)
    if layer.ws is not None:
        z = g.op("Add", z, project(g, given.pop(0), 1, layer.ws.values.read_on_host()))
    zeros = g.op("Expand", g.floats(0), g.int64([g.size(x, 1), layer.size]))
    starts = [g.reshape(start, [-1, layer.size]) for start in given] or [zeros] * layer.num_states
    wh = g.floats(layer.wh.values.read_on_host().T, "weight")

    def step(*values: Tensor) -> list[Tensor]:
        h, *others, z, cont = values
        z = g.op("Add", z, g.op("MatMul", g.op("Mul", cont, h), wh))
        state = cell(z, cont, *others)
        return [*state, state[0]]

    inputs = [*starts, z, g.reshape(cont, [0, 0, 1])]
    body = g.body(len(inputs), step)
    *ends, h = g.ops("Scan", len(starts) + 1, *inputs, body=body, num_scan_inputs=2)
    return [h, *(g.reshape(end, [1, -1, layer.size]) for end in ends if given)]
