"""Chooses the kernel for a convolution or a fully connected layer, and packs its weights."""

from collections.abc import Callable
from math import prod
from typing import Any, cast

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import depthwise, matrix_vector, packed
from pycaffe_lite.backends.cpu.copying import copy
from pycaffe_lite.backends.cpu.finishing import Finish
from pycaffe_lite.backends.cpu.team import noting
from pycaffe_lite.backends.cpu.winograd import forward as winograd
from pycaffe_lite.backends.cpu.winograd.tiling import pays
from pycaffe_lite.backends.cpu.workspace import scratch
from pycaffe_lite.backends.operations import Convolve, Instruction, Multiply

_WORTH_FREEING = 1 << 14


def launch_product(product: Instruction, x: Array, y: Array, finish: Finish) -> None:
    match product.operation:
        case Multiply() if len(x) == 1:
            rows = _packed(product, matrix_vector.pack, matrix_vector.unpack)
            matrix_vector.multiply(_as_rows(x), rows, y, finish)
        case Multiply():
            packed.multiply(_as_rows(x), _packed(product, packed.pack, packed.unpack, 1), y, finish)
        case Convolve(w, window, groups) if depthwise.applies(w, groups):
            depthwise.convolve_packed(
                x, _packed(product, depthwise.by_tap, None), y, window, finish
            )
        case Convolve(w, window, groups):
            filters, channels = w.shape[0] // groups, w.shape[1]
            is_tiled = pays(channels, filters, window, y.shape, y.shape)
            convolve = (
                winograd.convolve if is_tiled and not product.sums_directly else packed.convolve
            )
            convolve(x, _packed(product, packed.pack, packed.unpack, groups), y, window, finish)


def _packed(
    product: Instruction,
    pack: Callable[..., Any],
    unpack: Callable[[Any, Array], None] | None,
    *args: object,
) -> Any:
    """The packed copy. It stands in for the weights themselves until someone asks for those."""
    if pack not in product.packed:
        operation = cast(Convolve | Multiply, product.operation)
        is_transposed = isinstance(operation, Multiply) and operation.is_transposed
        with noting(None):
            w = operation.w.read()
            product.packed[pack] = form = pack(w.T if is_transposed else w, *args)
        if unpack and w.size >= _WORTH_FREEING:
            operation.w.free_until_needed(lambda w: unpack(form, w.T if is_transposed else w))
    return product.packed[pack]


def _as_rows(x: Array) -> Array:
    if not x.flags.c_contiguous:
        copy(x, x := scratch("input", x.size).reshape(x.shape))
    return x.reshape(len(x), prod(x.shape[1:]))
