"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they go without reference counts, which threads would fight over.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_SOURCES_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:12]


def helper(function: Function) -> Function:
    """Compiles a function that only other compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A helper for inner loops."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def plain_or_inlined(function: Function) -> Function:
    """Leaves a function as it is for Python, and lets compiled code call it too."""
    return cast(Function, numba.extending.register_jitable(_nrt=False)(function))


def entry_point(function: Function) -> Function:
    """Compiles a function that Python calls, and keeps the machine code on disk if it can."""
    # Numba notices edits only in a function's own file. A new name follows any helper's edit.
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder can be written, so each process compiles afresh.
        return cast(Function, numba.njit(**_OPTIONS)(function))

    def call(*args: Any) -> Any:
        # Kernels never raise, so an error comes from loading or compiling, and a retry is safe.
        # Try the cache, then a fresh cache, then none. Only the last error is a bug of ours.
        nonlocal compiled
        try:
            return compiled(*args)
        except Exception:
            _remove_cached(function, compiled.stats.cache_path)
        with suppress(Exception):
            return compiled(*args)
        compiled = numba.njit(**_OPTIONS)(function)
        return compiled(*args)

    return cast(Function, call)


def _remove_cached(function: Callable[..., Any], folder: str | None) -> None:
    with suppress(OSError):
        for file in Path(folder).glob(f"*.{function.__qualname__}-*") if folder else ():
            file.unlink(missing_ok=True)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM IR: `definition` returns its signature and its emitter."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(definition))


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Stops LLVM from unrolling the calling function, which would double the time to compile it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.types.void(), emit


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
