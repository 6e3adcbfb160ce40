"""Python 2's built-in names. Only translated code sees them."""

import builtins
import sys
from abc import ABCMeta
from contextlib import suppress
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache, partial, reduce
from io import IOBase
from itertools import starmap, zip_longest
from math import isfinite
from typing import Any

from pycaffe_lite.compat.python2 import operations
from pycaffe_lite.compat.python2.library import import_as_python2
from pycaffe_lite.compat.python2.meaning import OPERATIONS

_EXACT = Context(prec=1000)


@cache
def builtin_names(features: frozenset[str]) -> dict[str, Any]:
    """For a module with those imports from `__future__`."""
    return {
        **vars(builtins),
        OPERATIONS: operations,
        "__import__": partial(import_as_python2, "absolute_import" not in features),
        "print": print if "print_function" in features else _print,
        "apply": lambda function, args=(), kwargs={}: function(*args, **kwargs),
        "basestring": str,
        "cmp": lambda a, b: int(a > b) - int(a < b),
        "file": _File,
        "filter": _filter,
        "intern": sys.intern,
        "long": int,
        "map": _map,
        "range": lambda *limits: list(range(*limits)),
        "raw_input": input,
        "reduce": reduce,
        "reload": _reload,
        "round": _round,
        "sorted": lambda items, *how, **more: sorted(items, **operations.sort_order(*how, **more)),
        "StandardError": Exception,
        "xrange": range,
        "zip": lambda *sequences: list(zip(*sequences, strict=False)),
    }


class _File(metaclass=ABCMeta):  # noqa: B024
    """Calling it opens a file, and any file is an instance of it."""

    def __new__(cls, *args: Any) -> Any:
        return open(*args)  # noqa: PTH123


_File.register(IOBase)


def _print(*values: Any, end: str = "\n", file: Any = None) -> None:
    """The statement. After a final comma, a space is owed to whatever is printed next."""
    file = sys.stdout if file is None else file
    owes_space = getattr(file, "softspace", False)
    for text in map(_shown, values):
        file.write(" " * owes_space + text)
        owes_space = text[-1:] == " " or not text[-1:].isspace()
    if end == "\n":
        file.write(end)
    with suppress(AttributeError):
        file.softspace = owes_space and end != "\n"


def _shown(value: Any) -> str:
    """A float has 12 digits."""
    return format(float(value), ".12") if isinstance(value, float) else str(value)


def _map(function: Any, *sequences: Any) -> list[Any]:
    if function is None:
        return list(zip_longest(*sequences) if len(sequences) > 1 else sequences[0])
    return list(starmap(function, zip_longest(*sequences)))


def _filter(function: Any, items: Any) -> Any:
    kept = filter(function, items)
    if isinstance(items, str):
        return "".join(kept)
    return tuple(kept) if isinstance(items, tuple) else list(kept)


def _round(number: Any, ndigits: int = 0) -> float:
    """Halves go away from zero, and the result is a float."""
    if not isfinite(value := float(number)):
        return value
    return float(Decimal(value).quantize(Decimal(1).scaleb(-ndigits), ROUND_HALF_UP, _EXACT))


def _reload(module: Any) -> Any:
    from importlib import reload

    return module if module is sys else reload(module)
