"""Gives libraries back what scripts took from them in Caffe's day, as each is imported."""

import itertools
import sys
import time
from collections import abc
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

_Restorer = Callable[[Any], None]


def restore_libraries(*, python2: bool) -> None:
    """Some libraries look for Python 2's names to tell versions apart, so those are optional."""
    restorers = _RESTORERS | (_PYTHON2_RESTORERS if python2 else {})
    for name in restorers.keys() & sys.modules.keys():
        restorers.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _OnImport(restorers))


class _OnImport(MetaPathFinder):
    """Lets the other finders find a module, and has it restored once it has run."""

    def __init__(self, restorers: dict[str, _Restorer]) -> None:
        self.waiting = restorers

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (restore := self.waiting.pop(name, None)):
            return None
        try:
            spec = find_spec(name)
        finally:  # It may only have been looked for.
            self.waiting[name] = restore
        if spec and spec.loader:
            spec.loader = _Restoring(spec.loader, restore)
        elif name == "scipy.misc":  # SciPy 2 drops it altogether.
            spec = ModuleSpec(name, _Restoring(None, restore))
        return spec


class _Restoring(Loader):
    def __init__(self, loader: Loader | None, restore: _Restorer) -> None:
        self.loader, self.restore = loader, restore

    def exec_module(self, module: Any) -> None:
        if self.loader:
            module.__loader__ = module.__spec__.loader = self.loader
            self.loader.exec_module(module)
        self.restore(module)


def _supply(module: Any, **names: Any) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)


def _numpy(module: Any) -> None:
    _supply(module, **{kind.__name__: kind for kind in (complex, float, int, object, str)})
    _supply(module, float_=np.float64, string_=np.bytes_, unicode_=np.str_, mat=np.asmatrix)
    _supply(module, Inf=np.inf, infty=np.inf, NINF=-np.inf, NaN=np.nan, NAN=np.nan)
    _supply(module, product=np.prod, alltrue=np.all, sometrue=np.any, round_=np.round)
    _supply(module, row_stack=np.vstack, trapz=np.trapezoid, asscalar=lambda array: array.item())
    _supply(module, in1d=lambda a, b, **options: np.isin(a, b, **options).ravel())
    loadtxt, fromstring = module.loadtxt, module.fromstring

    @wraps(loadtxt)
    def load_lines_too(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("delimiter") == "\n":  # Each line is one value. No text holds a NUL.
            kwargs["delimiter"] = "\0"
        return loadtxt(*args, **kwargs)

    @wraps(fromstring)
    def from_bytes_too(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return fromstring(string, dtype, count, sep=sep)
        return np.frombuffer(string, dtype, count).copy()

    module.loadtxt, module.fromstring = load_lines_too, from_bytes_too


def _scipy_misc(module: Any) -> None:
    from pycaffe_lite.compat import old_images

    _supply(module, **{name: getattr(old_images, name) for name in old_images.__all__})


def _scipy_ndimage(module: Any) -> None:
    from pycaffe_lite.compat.old_images import imread

    _supply(module, imread=imread)


def _pillow(module: Any) -> None:
    _supply(module, ANTIALIAS=module.LANCZOS, LINEAR=module.BILINEAR, CUBIC=module.BICUBIC)


def _yaml(module: Any) -> None:
    """The old default could run any code that a file named. The safe one cannot."""
    for name in {"load", "load_all"} & vars(module).keys():
        setattr(module, name, _with_loader(getattr(module, name), module.SafeLoader))


def _with_loader(load: Any, default: Any) -> Any:
    return wraps(load)(lambda stream, Loader=default: load(stream, Loader))


def _itertools(module: Any) -> None:
    _supply(module, izip=zip, imap=map, ifilter=filter)
    _supply(module, izip_longest=itertools.zip_longest, ifilterfalse=itertools.filterfalse)


def _string(module: Any) -> None:
    _supply(module, letters=module.ascii_letters, atoi=int, atof=float)
    _supply(module, lowercase=module.ascii_lowercase, uppercase=module.ascii_uppercase)
    methods = ("find", "lower", "lstrip", "replace", "rstrip", "split", "strip", "upper", "zfill")
    _supply(module, **{name: getattr(str, name) for name in methods})
    _supply(module, join=lambda words, sep=" ": sep.join(words))


_RESTORERS: dict[str, _Restorer] = {
    "collections": lambda module: _supply(module, **{x: getattr(abc, x) for x in abc.__all__}),
    "numpy": _numpy,
    "PIL.Image": _pillow,
    "scipy.misc": _scipy_misc,
    "scipy.ndimage": _scipy_ndimage,
    "time": lambda module: _supply(module, clock=time.process_time),
    "yaml": _yaml,
}
_PYTHON2_RESTORERS: dict[str, _Restorer] = {
    "itertools": _itertools,
    "string": _string,
    "sys": lambda module: _supply(module, maxint=sys.maxsize, setdefaultencoding=lambda _: None),
}
