"""Importing the modules that add layer types from outside. No prototxt has a say in which."""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from pycaffe_lite.aliases import alias_as_caffe
from pycaffe_lite.errors import CaffeError

ENTRY_POINT_GROUP = "pycaffe_lite.plugins"


@cache
def load_installed_plugins() -> None:
    from importlib.metadata import entry_points  # It is slow to import.

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        _load(entry.module, f"the installed plug-in '{entry.name}'")


def load_plugin(module: str) -> None:
    """Imports one that the user names, from Python's path or else from the working folder."""
    if module.endswith(".py") or {"/", "\\"} & set(module):
        raise CaffeError(f"a plug-in needs a module's name, like my_layers, not the path {module}")
    sys.path.append(folder := str(Path.cwd()))
    try:
        _load(module, f"the plug-in module '{module}'")
    finally:  # If the folder stayed, a prototxt could import a Python layer from it.
        sys.path[:] = [entry for entry in sys.path if entry is not folder]


def _load(module: str, description: str) -> None:
    with suppress(CaffeError):  # Another caffe has that name, which the module may not need.
        alias_as_caffe()
    try:
        import_module(module)
    except Exception as error:  # A user's module may raise anything.
        raise CaffeError(f"cannot import {description}: {type(error).__name__}: {error}") from error
