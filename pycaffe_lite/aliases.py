"""Makes pycaffe's module names lead to ours."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from pycaffe_lite.errors import CaffeError

_PACKAGE = "pycaffe_lite"

SUBMODULES = {
    "_caffe": _PACKAGE,
    "pycaffe": _PACKAGE,
    "proto": f"{_PACKAGE}.proto",
    "proto.caffe_pb2": f"{_PACKAGE}.proto.caffe_pb2",
    **{
        name: f"{_PACKAGE}.compat.{name}"
        for name in ("classifier", "coord_map", "detector", "draw", "io", "net_spec")
    },
}
"""Each of pycaffe's submodules, and the module that stands for it."""


def alias_as_caffe() -> None:
    """Makes `import caffe`, and its submodules, give this package."""
    ours = sys.modules[_PACKAGE]
    if (present := sys.modules.setdefault("caffe", ours)) is not ours:
        raise CaffeError(f"another caffe is already imported: {present}")


class SubmoduleFinder(MetaPathFinder, Loader):
    """Gives the one module under each of its names, so that no class exists twice."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, submodule = name.partition(".")
        if not submodule or sys.modules.get(package) is not sys.modules.get(_PACKAGE):
            return None
        if SUBMODULES.get(submodule, name) != name:
            return ModuleSpec(name, self)
        if package != _PACKAGE:
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = import_module(SUBMODULES[name.partition(".")[2]])
