"""Chooses the kernel for a convolution or a fully connected layer, and packs its weights."""

from collections.abc import Callable
from math import prod

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import depthwise, matrix_vector, packed
from pycaffe_lite.backends.cpu.copying import copy
from pycaffe_lite.backends.cpu.finishing import Finish
from pycaffe_lite.backends.cpu.team import noting
from pycaffe_lite.backends.cpu.winograd import forward as winograd
from pycaffe_lite.backends.cpu.winograd.tiling import pays
from pycaffe_lite.backends.cpu.workspace import scratch
from pycaffe_lite.backends.operations import Convolve, Instruction, Multiply


def launch_product(
    product: Instruction, x: Array, y: Array, finish: Finish, keeps_ties: bool
) -> None:
    def weights(pack: Callable[..., Array], *args: object) -> Array:
        if pack not in product.packed:
            with noting(None):
                product.packed[pack] = pack(*args)
        return product.packed[pack]

    match product.operation:
        case Multiply(w) if len(x) == 1:
            matrix_vector.multiply(_as_rows(x), weights(matrix_vector.pack, w), y, finish)
        case Multiply(w):
            packed.multiply(_as_rows(x), weights(packed.pack, w, 1), y, finish)
        case Convolve(w, window, groups) if depthwise.applies(w, groups):
            depthwise.convolve_packed(x, weights(depthwise.by_tap, w), y, window, finish)
        case Convolve(w, window, groups):
            is_tiled = not keeps_ties and pays(
                w.shape[1], len(w) // groups, window, y.shape, y.shape
            )
            convolve = winograd.convolve if is_tiled else packed.convolve
            convolve(x, weights(packed.pack, w, groups), y, window, finish)


def _as_rows(x: Array) -> Array:
    if not x.flags.c_contiguous:
        copy(x, x := scratch("input", x.size).reshape(x.shape))
    return x.reshape(len(x), prod(x.shape[1:]))
