"""The transforms of Winograd's method, for tiles of 6 × 6 inputs.

A tile gives 4 × 4 outputs of a 3 × 3 kernel, or 2 × 2 of a 5 × 5 one. Each side is seen as a
polynomial, and evaluated at six points: 0, ±a, ±b and ∞. There, convolution is a plain product.
"""

from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import helper, inlined
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, store, zeros

SIDE = 6
POINTS = SIDE * SIDE
STAGE_SIZE = POINTS * LANES
"""The scratch memory that a transform takes, between its passes down and across."""
# These round several times less than 1 and 2 do, and their powers are exact in float32.
A, B = 0.625, 1.5


@inlined
def load_six(array: Array, at: int, step: int, lanes: int) -> Any:
    return (
        load(array, at, lanes),
        load(array, at + step, lanes),
        load(array, at + 2 * step, lanes),
        load(array, at + 3 * step, lanes),
        load(array, at + 4 * step, lanes),
        load(array, at + 5 * step, lanes),
    )


@inlined
def store_six(array: Array, at: int, step: int, values: Any) -> None:
    store(array, at, LANES, values[0])
    store(array, at + step, LANES, values[1])
    store(array, at + 2 * step, LANES, values[2])
    store(array, at + 3 * step, LANES, values[3])
    store(array, at + 4 * step, LANES, values[4])
    store(array, at + 5 * step, LANES, values[5])


@inlined
def _inputs_to_points(d: Any) -> Any:
    even_a, odd_a = multiply_add(d[2], -B * B, d[4]), multiply_add(d[1], -B * B, d[3])
    even_b, odd_b = multiply_add(d[2], -A * A, d[4]), multiply_add(d[1], -A * A, d[3])
    product, total = A * A * B * B, A * A + B * B
    return (
        multiply_add(d[0], product, multiply_add(d[2], -total, d[4])),
        multiply_add(odd_a, A, even_a),
        multiply_add(odd_a, -A, even_a),
        multiply_add(odd_b, B, even_b),
        multiply_add(odd_b, -B, even_b),
        multiply_add(d[1], product, multiply_add(d[3], -total, d[5])),
    )


@inlined
def _points_to_outputs(m: Any, outputs: int) -> Any:
    """Four values, of which the first `outputs` count."""
    sum_a, gap_a, sum_b, gap_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    second = multiply_add(gap_a, A, gap_b * B)
    return (
        m[0] + sum_a + sum_b,
        second + m[5] if outputs == 2 else second,
        multiply_add(sum_a, A**2, sum_b * B**2),
        multiply_add(gap_a, A**3, multiply_add(gap_b, B**3, m[5])),
    )


@inlined
def _outputs_to_points(array: Array, at: int, step: int, lanes: int, outputs: int) -> Any:
    """The transpose of `_points_to_outputs`."""
    first, second = load(array, at, lanes), load(array, at + step, lanes)
    third, fourth = zeros(1), zeros(1)
    if outputs == 4:
        third, fourth = load(array, at + 2 * step, lanes), load(array, at + 3 * step, lanes)
    even_a, odd_a = multiply_add(third, A * A, first), multiply_add(fourth, A * A, second)
    even_b, odd_b = multiply_add(third, B * B, first), multiply_add(fourth, B * B, second)
    return (
        first,
        multiply_add(odd_a, A, even_a),
        multiply_add(odd_a, -A, even_a),
        multiply_add(odd_b, B, even_b),
        multiply_add(odd_b, -B, even_b),
        fourth if outputs == 4 else second,
    )


@helper
def spread_inputs(
    x: Array, steps: Any, channels: int, points: Array, plane: int, stage: Array
) -> None:
    """One tile, which starts x. Each point's channels go `plane` further into `points`."""
    down, across = steps
    for c in range(0, channels, LANES):
        for j in range(SIDE):
            column = load_six(x, j * across + c, down, channels - c)
            store_six(stage, j * LANES, SIDE * LANES, _inputs_to_points(column))
        for i in range(SIDE):
            row = load_six(stage, i * SIDE * LANES, LANES, LANES)
            store_six(points, i * SIDE * plane + c, plane, _inputs_to_points(row))


@helper
def spread_outputs(
    dy: Array, steps: Any, channels: int, points: Array, plane: int, stage: Array, outputs: int
) -> None:
    """`spread_inputs` for the gradient of a tile's outputs."""
    down, across = steps
    for c in range(0, channels, LANES):
        for j in range(outputs):
            column = _outputs_to_points(dy, j * across + c, down, channels - c, outputs)
            store_six(stage, j * LANES, SIDE * LANES, column)
        for i in range(SIDE):
            row = _outputs_to_points(stage, i * SIDE * LANES, LANES, LANES, outputs)
            store_six(points, i * SIDE * plane + c, plane, row)


@inlined
def gather_down(points: Array, at: int, plane: int, stage: Array, outputs: int) -> None:
    """The first pass from one vector of a tile's products to its outputs."""
    for j in range(SIDE):
        column = _points_to_outputs(load_six(points, at + j * plane, SIDE * plane, LANES), outputs)
        store(stage, j * LANES, LANES, column[0])
        store(stage, (SIDE + j) * LANES, LANES, column[1])
        store(stage, (2 * SIDE + j) * LANES, LANES, column[2])
        store(stage, (3 * SIDE + j) * LANES, LANES, column[3])


@inlined
def gather_across(stage: Array, row: int, outputs: int) -> Any:
    """The second pass, for one row of outputs."""
    return _points_to_outputs(load_six(stage, row * SIDE * LANES, LANES, LANES), outputs)
