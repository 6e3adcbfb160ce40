"""Compiling the `.cu` files, and calling their kernels.

CuPy hands over each argument's bytes unchecked, and of an array only its address. So arguments are
converted here, to the types that the kernel's own declaration names.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, ArrayModule, Shape
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.window import Window

MAX_AXES = 3
"""Of a window. With more, the reference kernels run."""

_BLOCK_THREADS = 256
_TYPES: dict[str, Callable[[Any], Any]] = {
    "bool": np.bool_,
    "double": np.float64,
    "float": np.float32,
    "int": np.int32,
    "Index": np.int64,
    "Word": np.uint64,
    "Window": np.asarray,
    "UpdateStep": np.asarray,
}


@cache
def source() -> str:
    """All kernels as one text. CuPy's disk cache would not notice a change in an included file."""
    folder = Path(__file__).parent
    files = [*sorted(folder.glob("*.cuh")), *sorted(folder.glob("*.cu"))]
    return "".join(f'#line 1 "{file.name}"\n{file.read_text("ascii")}' for file in files)


def declarations() -> dict[str, list[tuple[str, str, str]]]:
    """Each kernel's parameters, as "const " or "", the type, and "*" or ""."""
    return {
        name: re.findall(r"(const )?(\w+)(\*?) \w+", parameters)
        for name, parameters in re.findall(r"^KERNEL (\w+)\((.*?)\)", source(), re.M | re.S)
    }


class Launching(Backend):
    def __init__(self, xp: ArrayModule) -> None:
        super().__init__(xp)
        module = xp.RawModule(code=source(), options=("--std=c++17",))
        self._kernels = {
            name: (module.get_function(name), [(c, _TYPES[kind], p) for c, kind, p in parameters])
            for name, parameters in declarations().items()
        }

    def launch(self, name: str, threads: int, *args: Any) -> None:
        """None is a null pointer. An array in another order or type goes through a copy."""
        if not threads:
            return
        kernel, parameters = self._kernels[name]
        values, copied_outputs = [], []
        arguments: tuple[Any, ...] = (threads, *args)
        for (const, convert, pointer), given in zip(parameters, arguments, strict=True):
            value = given
            if not pointer:
                value = convert(given)
            elif given is not None and not (given.flags.c_contiguous and given.dtype == convert):
                value = given.astype(convert, order="C")
                if not const:
                    copied_outputs.append((given, value))
            values.append(value)
        kernel((-(-threads // _BLOCK_THREADS),), (_BLOCK_THREADS,), tuple(values))
        for output, copy in copied_outputs:
            output[...] = copy


def quads_in(length: int) -> int:
    """The threads for a row, in kernels that take four elements each."""
    return -(-length // 4)


def geometry(window: Window, x: Array, y: Array) -> Array:
    """The kernels' Window, for sliding over x to give y."""
    return _as_struct(x.shape[2:], y.shape[2:], window)


@lru_cache(maxsize=1024)
def _as_struct(size: Shape, out_size: Shape, window: Window) -> Array:
    """CuPy passes a NumPy array of one record by value."""
    axes = [(1, 1, 1, 1, 0, 1)] * (MAX_AXES - len(size))
    axes += zip(size, out_size, *window, strict=True)
    return np.array([(axes,)], [("axes", np.int64, (MAX_AXES, 6))])
