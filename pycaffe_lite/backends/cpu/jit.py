"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
from llvmlite import ir
from numba.core import caching, cgutils

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they go without reference counts, which threads would fight over.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_SOURCES_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]


def helper(function: Function) -> Function:
    """Compiles a function that only other compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper for inner loops."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Loads machine code without starting Numba's compiler and its runtime, which take 40 MB.

    Kernels call neither. On a miss, compiling starts them anyway.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def entry_point(function: Function) -> Function:
    """Compiles a function that Python calls, and keeps the machine code on disk."""
    # Numba notices edits only in a function's own file. The name carries those of its helpers.
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles afresh.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM IR: `definition` returns its signature and its emitter."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(definition))


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
