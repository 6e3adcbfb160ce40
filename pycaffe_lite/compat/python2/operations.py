"""Division, indexing and methods, as Python 2 and the NumPy of its day did them."""

from collections.abc import Callable, MappingView
from functools import cmp_to_key, partial
from inspect import isroutine
from io import TextIOWrapper
from numbers import Integral
from typing import Any

import numpy as np

subscripts = np.s_
"""`subscripts[1:2]` is the key that such brackets make."""


def divide(a: Any, b: Any) -> Any:
    return a // b if _is_integer(a) and _is_integer(b) else a / b


def divide_in_place(a: Any, b: Any) -> Any:
    if _is_integer(a) and _is_integer(b):
        a //= b
    else:
        a /= b
    return a


def _is_integer(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biu"
    return isinstance(value, Integral)


def indexable(value: Any) -> Any:
    return _FloatIndexed(value) if isinstance(value, np.ndarray) else value


class _FloatIndexed:
    """Until version 1.12, NumPy took floats as indices and sizes."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getitem__(self, key: Any) -> Any:
        return self.array[_truncated(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array[_truncated(key)] = value


def _truncated(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_truncated, key))
    if isinstance(key, slice):
        return slice(*map(_truncated, (key.start, key.stop, key.step)))
    return int(key) if isinstance(key, float | np.floating) else key


def attribute(owner: Any, name: str) -> Any:
    """What an object has of its own comes first, so a user's class keeps its methods."""
    try:
        found = getattr(owner, name)
    except AttributeError:
        if name not in _DROPPED or not hasattr(owner, _DROPPED[name][0]):
            raise
        successor, adapt = _DROPPED[name]
        return adapt(getattr(owner, successor))
    if name in _CHANGED and _is_from_a_library(found):
        return partial(_CHANGED[name], found)
    return found


def _is_from_a_library(function: Any) -> bool:
    """Translated functions have built-in names of their own."""
    return isroutine(function) and "xrange" not in getattr(function, "__builtins__", ())


def _listing(method: Any, *args: Any, **kwargs: Any) -> Any:
    result = method(*args, **kwargs)
    return list(result) if isinstance(result, MappingView) else result  # type: ignore[call-overload]


def _sorting(method: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(items := getattr(method, "__self__", None), list):
        return items.sort(**sort_order(*args, **kwargs))
    return method(*args, **kwargs)


def sort_order(cmp: Any = None, key: Any = None, reverse: bool = False) -> dict[str, Any]:
    """Python 2's arguments for a sort, as Python 3's."""
    if cmp is None:
        return {"key": key, "reverse": reverse}
    compared = cmp_to_key(cmp)
    return {"key": lambda item: compared(key(item) if key else item), "reverse": reverse}


def _retrying(convert: Callable[[Any], Any], method: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return method(*args, **kwargs)
    except TypeError:
        pass
    return method(*map(convert, args), **{name: convert(x) for name, x in kwargs.items()})


def _whole(value: Any) -> Any:
    """A size. Other arguments may be floats too, so only whole numbers change."""
    if isinstance(value, tuple | list):
        return tuple(map(_whole, value))
    return int(value) if isinstance(value, float | np.floating) and value.is_integer() else value


def _as_bytes(value: Any) -> Any:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _writing(method: Any, *args: Any, **kwargs: Any) -> Any:
    """Python 2 had one kind of string, which any file took."""
    file = getattr(method, "__self__", None)
    if isinstance(file, TextIOWrapper) and args and isinstance(args[0], bytes):
        file.flush()
        return file.buffer.write(args[0])
    return _retrying(_as_bytes, method, *args, **kwargs)


def _same(successor: Any) -> Any:
    return successor


def _iterating(method: Any) -> Any:
    return lambda: iter(method())


_VIEWS = ("keys", "values", "items")
_TAKING_SIZES = "choice empty full linspace ones rand randint randn reshape zeros"

_DROPPED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    **{f"iter{view}": (view, _iterating) for view in _VIEWS},
    **{f"view{view}": (view, _same) for view in _VIEWS},
    "has_key": ("__contains__", _same),
    "next": ("__next__", _same),
    "xreadlines": ("__iter__", _same),
    "func_name": ("__name__", _same),
    "message": ("args", lambda args: args[0] if len(args) == 1 else ""),
    "tostring": ("tobytes", _same),
    "decode": ("encode", lambda encode: _as_bytes(encode.__self__).decode),
}
"""For each attribute that is gone, the one that took its place, and how to make it from that."""

_CHANGED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_VIEWS, _listing),
    **dict.fromkeys(_TAKING_SIZES.split(), partial(_retrying, _whole)),
    **dict.fromkeys(("put", "Put"), partial(_retrying, _as_bytes)),  # LMDB's and LevelDB's.
    "write": _writing,
    "sort": _sorting,
}
"""For each method that has changed, a function that calls it in the old way."""

ATTRIBUTES = {*_DROPPED, *_CHANGED}
