"""Layers that users write in Python, with pycaffe's interface."""

import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any, Self

from pycaffe_lite.aliases import alias_as_caffe
from pycaffe_lite.core import Blob, Blobs, Layer, Role, register
from pycaffe_lite.core.layer import roles_by_name
from pycaffe_lite.core.params import BlobList
from pycaffe_lite.errors import CaffeError, NetError, suggestion
from pycaffe_lite.schema import messages as pb


class Phase(IntEnum):
    """It equals the number that BVLC's pycaffe gives, and prints as the name that forks give."""

    TRAIN = pb.TRAIN
    TEST = pb.TEST

    def __str__(self) -> str:
        return self.name


class UserLayer:
    """`caffe.Layer`, the base of a user's layer.

    The net calls `setup` once, and `reshape` before each `forward`.

    The attributes below are ready for `setup`. A subclass may reuse their names, or any other.
    """

    type = "Python"
    name: str
    spec: pb.LayerParameter
    param_str: str
    param_str_: str
    """The same, under the name that older forks use."""
    settings: dict[str, Any]
    """The settings block, if the class has a type of its own through `register_layer`."""
    phase: Phase
    blobs: BlobList
    """The learnable parameters."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls)
        layer.blobs = BlobList()  # A subclass's `__init__` need not call ours.
        return layer

    def __init__(self, layer_param: pb.LayerParameter | None = None) -> None:
        """A subclass's own may take the layer's definition, as in pycaffe, or nothing."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Reads `param_str`, and creates any parameters with `blobs.add_blob`."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Shapes the tops."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """Sets the tops' `data`."""
        raise NetError(f"{self.__class__.__name__} has no forward method")

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        """Sets the `diff` of the bottoms that `propagate_down` marks, and adds to the blobs'."""
        raise NetError(f"it is asked for gradients, but {self.__class__.__name__} has no backward")

    def __repr__(self) -> str:
        return f"<Python layer {self.__class__.__name__} {getattr(self, 'name', '')!r}>"


@register("Python")
class Python(Layer):
    """Runs a UserLayer. In place, that sees one blob as both bottom and top, as in Caffe."""

    num_bottoms = num_tops = range(2**31)
    works_in_place = backward_reads_top = True
    has_fixed_shapes = False
    reshape_reads_values = needs_host = True

    @property
    def roles(self) -> Role:  # type: ignore[override]
        guessed = roles_by_name(self.spec, self.spec.python_param.layer)
        return Role.USER_CODE | Role.IMPORTS_CODE | guessed

    @property
    def statistics(self) -> Sequence[Blob]:
        pairs = zip(self.blobs, self.spec.param, strict=False)
        return [blob for blob, param in pairs if not param.lr_mult]

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        text = self.spec.python_param.param_str
        self._start(find_class(self.spec), bottom, top, param_str=text, param_str_=text)

    def _start(self, cls: type[UserLayer], bottom: Blobs, top: Blobs, **attributes: Any) -> None:
        names = zip(self.spec.bottom, self.spec.top, strict=False)
        self._in_place = [i for i, (x, y) in enumerate(names) if x == y]
        takes_spec = len(signature(cls.__init__).parameters) > 1
        self._user = cls(self.spec) if takes_spec else cls()
        self._blobs = self._user.blobs
        for name, value in (("name", self.name), ("spec", self.spec)):
            if not hasattr(self._user, name):
                setattr(self._user, name, value)
        for name, value in {**attributes, "phase": Phase(self.phase)}.items():
            setattr(self._user, name, value)
        self._call("setup", self._seen(bottom, top), list(top))

    @property
    def public(self) -> UserLayer:
        return self._user

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self._call("reshape", self._seen(bottom, top), list(top))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for i in self._in_place:
            if bottom[i] is not top[i]:
                top[i].values.copy(bottom[i].values)
        self._call("forward", self._seen(bottom, top), list(top))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self._call("backward", list(top), list(propagate_down), self._seen(bottom, top))
        for i in self._in_place:
            if bottom[i].grads is not top[i].grads:
                bottom[i].grads.copy(top[i].grads)

    def _seen(self, bottom: Blobs, top: Blobs) -> list[Blob]:
        """The bottoms as the user's layer sees them: in place, a bottom is its top's very blob."""
        return [top[i] if i in self._in_place else blob for i, blob in enumerate(bottom)]

    def _call(self, method: str, *args: object) -> None:
        try:
            getattr(self._user, method)(*args)
        except Exception as error:
            error.add_note(f"in {method} of {self}")
            raise


def class_path(spec: pb.LayerParameter) -> str:
    """The dotted name of a Python layer's class. Imports nothing."""
    p = spec.python_param
    parts = p.module.split(".")
    if not all(parts) or not p.layer or {"/", "\\"} & set(p.module):
        raise NetError("python_param needs a module's name, not its path, and a layer")
    return f"{p.module}.{p.layer}"


def find_class(spec: pb.LayerParameter) -> type[UserLayer]:
    """A prototxt may come from anyone, so it cannot add to the module path or name a function."""
    name, p = class_path(spec), spec.python_param
    package, *submodules = p.module.split(".")
    # Some of these act as soon as they are imported, and none holds a layer.
    if "__main__" in submodules or _is_standard(package):
        raise NetError(f"'{p.module}' is a program or one of Python's own modules, not a layer's")
    with suppress(CaffeError):  # Another caffe is imported, which the module may not use.
        alias_as_caffe()
    try:
        module = import_module(p.module)
    except ModuleNotFoundError as error:
        if not f"{p.module}.".startswith(f"{error.name}."):
            raise
        raise NetError(f"there is no module '{p.module}'; add its folder to PYTHONPATH") from None
    if (found := getattr(module, p.layer, None)) is None:
        raise NetError(f"'{p.module}' has no class '{p.layer}'{suggestion(p.layer, dir(module))}")
    if not (isinstance(found, type) and issubclass(found, UserLayer)):
        raise NetError(f"{name} is not a subclass of pycaffe_lite's Layer")
    return found


def _is_standard(package: str) -> bool:
    """Goes by where it lies, since a user's own module may have the name of a standard one."""
    if package not in {*sys.stdlib_module_names, "test"} or not (spec := find_spec(package)):
        return False
    library = sysconfig.get_path("stdlib")
    return not spec.has_location or Path(str(spec.origin)).is_relative_to(library)
