"""A stand-in for CuPy's RawModule, which builds the kernels with g++ and runs them on the CPU.

It checks each argument against the parameter that the compiler saw, which CuPy does not.
"""

import ctypes
import re
import shutil
import subprocess
from functools import cache
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

SHIM = Path(__file__).with_suffix(".h")


@cache
def build(code, options):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"^KERNEL (\w+)", code, re.M))
    with TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic", *options]
        command = ["g++", *flags, "-include", SHIM, "-o", library, "-xc++", "-"]
        subprocess.run(command, input=code + exports, text=True, check=True)
        return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code, options=()):
        self._library = build(code, options)

    def get_function(self, name):
        return RawKernel(self._library, name)


class RawKernel:
    def __init__(self, library, name):
        self.name, self._launch = name, library[f"launch_{name}"]
        count = library[f"describe_{name}"](facts := (ctypes.c_int * 300)())
        self._parameters = [
            (facts[i], f"{facts[i + 1]:c}{facts[i + 2]}") for i in range(0, 3 * count, 3)
        ]
        self._backwards = cycle([False, True])  # No result may depend on the order of threads.

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        held = [self._bytes(arg, *kind) for arg, kind in zip(args, self._parameters, strict=True)]
        addresses = (ctypes.c_void_p * len(held))(*(value.ctypes.data for value in held))
        self._launch(blocks, threads, next(self._backwards), addresses)

    def _bytes(self, arg, is_pointer, kind):
        if arg is None and is_pointer:
            return np.zeros((), np.uintp)
        # NumPy, like CuPy, takes Python's int for int64 and its float for float64.
        value = arg._array if is_pointer else np.asarray(arg)
        assert value.dtype.str[1:] == kind, f"{self.name} takes {kind}, not {value.dtype}"
        assert value.flags.c_contiguous if is_pointer else value.size == 1, self.name
        return np.array(value.ctypes.data, np.uintp) if is_pointer else value
