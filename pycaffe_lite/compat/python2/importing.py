"""Deciding which files are Python 2, and loading them."""

import ast
import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from pycaffe_lite.compat.python2 import syntax
from pycaffe_lite.compat.python2.meaning import future_features, keep_meaning
from pycaffe_lite.compat.python2.namespace import builtin_names
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.files import read_bytes


def translate_imports() -> None:
    """From now on, the project's own modules are read as Python 2."""
    syntax.load_fissix()
    if not _is_translating():
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
    # As in Python 2. A worker that started afresh could not read the script.
    if "fork" in multiprocessing.get_all_start_methods()[1:]:
        multiprocessing.set_start_method("fork", force=True)


def _is_translating() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def is_only_python2(path: str) -> bool:
    """Without fissix there is no telling, and it is left to give Python 3's error."""
    if _python3_tree(content := read_bytes(path), path):
        return False
    try:
        syntax.parse(_decoded(content, path), path)
    except (SyntaxError, CaffeError):
        return False
    return True


def execute(path: str, names: dict[str, Any], local_names: Any = None) -> None:
    """Runs a file among those names. One that parses only as Python 3 is left as it is."""
    content = read_bytes(path)
    try:
        tree = syntax.parse(_decoded(content, path), path)
    except SyntaxError:
        if not (unchanged := _python3_tree(content, path)):
            raise
        tree = unchanged
    else:
        names["__builtins__"] = builtin_names(future_features(tree)) | {"execfile": _execfile}
        tree = keep_meaning(tree)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        code = compile(tree, path, "exec", dont_inherit=True)
    exec(code, names, local_names)


@contextmanager
def suggesting_python2() -> Iterator[None]:
    """Adds a note to the errors that untranslated Python 2 gives."""
    try:
        yield
    except (SyntaxError, NameError, ModuleNotFoundError) as error:
        old_names = {*builtin_names(frozenset()), "unicode", "cPickle", "cStringIO", "StringIO"}
        if not _is_translating() and (isinstance(error, SyntaxError) or error.name in old_names):
            error.add_note("If this is Python 2, use --python2, which needs the `python2` extra.")
        raise


def _execfile(path: str, names: dict[str, Any] | None = None, local_names: Any = None) -> None:
    if names is None:
        names, local_names = (caller := sys._getframe(1)).f_globals, caller.f_locals
    execute(path, names, local_names)


def _decoded(content: bytes, path: str) -> str:
    try:
        return decode_source(content)
    except UnicodeDecodeError as error:
        raise SyntaxError(f"{path} does not declare its encoding: {error}") from None


def _python3_tree(content: bytes, path: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content, path)
    except (SyntaxError, ValueError):
        return None


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """Neither reads nor writes `__pycache__`, which is for untranslated code."""
        execute(self.path, vars(module))


class _Finder(MetaPathFinder):
    """Finds what Python would, and takes over the source files that nothing installed."""

    def __init__(self) -> None:
        # Python itself put the others on the path: its library, and editable installs.
        own = [sys.path[0], *filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))]
        self.installed = {*map(os.path.realpath, sys.path)} - {*map(os.path.realpath, own)}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and self._is_own(spec):
            spec.loader = _Loader(name, spec.loader.path)
        return spec

    def _is_own(self, spec: ModuleSpec) -> bool:
        package, dot, _ = spec.name.partition(".")
        outermost = getattr(sys.modules.get(package), "__spec__", None)
        if dot and outermost and outermost.has_location:
            return isinstance(outermost.loader, _Loader)
        folders = Path(str(spec.origin)).parents
        depth = spec.name.count(".") + (spec.submodule_search_locations is not None)
        root = os.path.realpath(folders[min(depth, len(folders) - 1)])
        return not (
            root in self.installed
            or {"site-packages", "dist-packages"} & {*Path(root).parts}
            or package in _installed_in(root)
        )


@cache
def _installed_in(folder: str) -> set[str]:
    """The modules that `pip install --target` put there."""
    records = (file.read_text("utf-8") for file in Path(folder).glob("*.dist-info/RECORD"))
    lines = (line for record in records for line in record.splitlines())
    return {line.split(",")[0].split("/")[0].removesuffix(".py") for line in lines}
