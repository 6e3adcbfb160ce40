"""eˣ, σ and tanh on one register, to within a few units of the last place."""

from math import factorial, log
from typing import Any

from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.simd import multiply_add, to_exponent, where_greater, zeros

# Adding this rounds a float32 to a whole number, and leaves that plus 127 in its lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
# ln 2 in two parts, the first so short that its multiples are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = log(2) - _LN2_HIGH
_LOG2_E = 1 / log(2)
_TAYLOR = tuple(1 / factorial(k) for k in range(7, 0, -1))
# Within it, neither eˣ nor its reciprocal overflows or is denormal.
_LIMIT = 87


@inlined
def _exp_parts(x: Any) -> tuple[Any, Any]:
    """eˣ as power + power · excess, where power is a whole power of 2."""
    x = where_greater(x, _LIMIT, _LIMIT, where_greater(-_LIMIT, x, -_LIMIT, x))
    rounded = multiply_add(x, _LOG2_E, _ROUNDER)
    whole = rounded - _ROUNDER
    rest = multiply_add(whole, -_LN2_LOW, multiply_add(whole, -_LN2_HIGH, x))
    series = zeros(1)
    for coefficient in _TAYLOR:
        series = multiply_add(series, rest, coefficient)
    return to_exponent(rounded), series * rest


@inlined
def exp(x: Any) -> Any:
    """For x up to 87."""
    power, excess = _exp_parts(x)
    return where_greater(-_LIMIT, x, 0, multiply_add(power, excess, power))


@inlined
def logistic(x: Any) -> Any:
    power, excess = _exp_parts(0 - x)
    return where_greater(-_LIMIT, x, 0, 1 / multiply_add(power, excess, power + 1))


@inlined
def tanh(x: Any) -> Any:
    power, excess = _exp_parts(x + x)
    less_one = multiply_add(power, excess, power - 1)
    return less_one / (less_one + 2)
