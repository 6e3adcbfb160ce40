"""Python 2's `import`, and its names for the standard modules."""

import io
import pickle
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

_MOVED = {
    "__builtin__": "builtins",
    "commands": "subprocess",
    "ConfigParser": "configparser",
    "copy_reg": "copyreg",
    "httplib": "http.client",
    "Queue": "queue",
    "SocketServer": "socketserver",
    "thread": "_thread",
    "Tkinter": "tkinter",
    "urlparse": "urllib.parse",
    "UserDict": "collections",
}


def import_as_python2(
    looks_beside: bool,
    name: str,
    globals: dict[str, Any] | None = None,
    locals: dict[str, Any] | None = None,
    fromlist: Any = None,
    level: int = 0,
) -> ModuleType:
    """In a package, `import x` means the module beside the importer, if there is one."""
    # Compiled code that imports something comes this way too, with an empty list.
    if level == 0 and fromlist != []:
        if looks_beside and _is_beside(name.partition(".")[0], globals or {}):
            level = 1
        elif name in _MOVED and not PathFinder.find_spec(name):
            return import_module(_MOVED[name])
        elif name in _REBUILT:
            return _rebuilt(name)
    return __import__(name, globals, locals, fromlist, level)


def _is_beside(name: str, importer: dict[str, Any]) -> bool:
    folders = getattr(sys.modules.get(importer.get("__package__") or ""), "__path__", [])
    spec = PathFinder.find_spec(name, folders)
    return bool(spec and spec.has_location)  # A folder without __init__.py was no package.


def _load(file: Any, **options: Any) -> Any:
    """NumPy's arrays in Python 2's pickles need this encoding."""
    return pickle.load(getattr(file, "buffer", file), **{"encoding": "latin1", **options})


def _loads(content: bytes, **options: Any) -> Any:
    return _load(io.BytesIO(content), **options)


def _dump(obj: Any, file: Any, *args: Any, **options: Any) -> None:
    pickle.dump(obj, getattr(file, "buffer", file), *args, **options)


def _string_io(content: str | bytes = "") -> io.IOBase:
    return io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)


_PICKLE = ["pickle"], {"load": _load, "loads": _loads, "dump": _dump}
_STRING_IO = ["io"], {"StringIO": _string_io}
_REBUILT: dict[str, tuple[list[str], dict[str, Any]]] = {
    "pickle": _PICKLE,
    "cPickle": _PICKLE,
    "StringIO": _STRING_IO,
    "cStringIO": _STRING_IO,
    "urllib": (["urllib.parse", "urllib.request", "urllib"], {}),
    "urllib2": (["urllib.error", "urllib.parse", "urllib.request"], {}),
}
"""Modules that are made of today's modules, and of functions that replace some of theirs."""


@cache
def _rebuilt(name: str) -> ModuleType:
    parts, own = _REBUILT[name]
    module = ModuleType(name)
    for part in parts:
        vars(module).update(vars(import_module(part)))
    vars(module).update(own)
    return module
