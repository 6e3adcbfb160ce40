"""Our own layers in place of published Python layers: if their module is absent, and in exports."""

import re
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import find_spec

from pycaffe_lite.core import Layer, NetError, register
from pycaffe_lite.core.registry import LayerClass, meanings_of
from pycaffe_lite.schema import messages as pb

_STAND_INS: dict[tuple[str, str], type[Layer]] = {}
"""By the Python layer's module and class."""
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_SETTING = re.compile(
    rf"""["']?(\w+)["']?\s*:\s*(?:!!python/\w+\s*)?({_NUMBER}|\[(?:\s*{_NUMBER}\s*(?:,|(?=])))*\s*])"""
)


def stands_in_for(module: str, name: str) -> Callable[[LayerClass], LayerClass]:
    """Registers a fork's meaning of the type Python."""

    def evidence(spec: pb.LayerParameter) -> str:
        is_meant = _class_of(spec) == (module, name) and not _is_installed(module)
        return f"the class {module}.{name}, which is not installed" if is_meant else ""

    def add(cls: LayerClass) -> LayerClass:
        _STAND_INS[module, name] = cls
        return register("Python", evidence=evidence, needs_evidence=True)(cls)

    return add


def with_stand_ins(net: pb.NetParameter) -> pb.NetParameter:
    """A copy that uses every stand-in, whatever is installed."""
    copy = pb.copy_of(net)
    forks = {meaning.layer_class: fork for fork, meaning in meanings_of("Python").items()}
    for layer in copy.layer:
        if layer.type == "Python" and (stand_in := _STAND_INS.get(_class_of(layer))):
            layer.fork = forks[stand_in]
    return copy


def numbers_in(param_str: str, *known: str) -> dict[str, list[float]]:
    """Reads as much of YAML as these layers use: names, each with a number or a list of them."""
    if rest := _SETTING.sub("", param_str).translate(dict.fromkeys(map(ord, "{},"))).strip():
        raise NetError(f"param_str must give numbers or [lists] of them by name, not {rest!r}")
    found = dict(_SETTING.findall(param_str))
    if unknown := found.keys() - known:
        raise NetError(
            f"param_str has '{min(unknown)}', which the published layer does not read; "
            "if it is for a layer of your own, add that one's folder to PYTHONPATH"
        )
    return {name: list(map(float, re.findall(_NUMBER, text))) for name, text in found.items()}


def whole_number(settings: dict[str, list[float]], name: str, default: int = 0) -> int:
    number, *others = settings.get(name, [default]) or [0]
    if others or not 0 < number < 2**31 or number % 1:
        raise NetError(f"param_str must give {name} as a whole number above 0")
    return int(number)


def _class_of(spec: pb.LayerParameter) -> tuple[str, str]:
    return spec.python_param.module, spec.python_param.layer


def _is_installed(module: str) -> bool:
    """For a module in a package. It imports nothing, since `check` must run no user's code."""
    if module in sys.modules:
        return True
    package, *parts = module.split(".")
    if package in sys.modules:
        folders = getattr(sys.modules[package], "__path__", None)
    else:
        folders = getattr(find_spec(package), "submodule_search_locations", None)
    for part in parts:
        if (found := PathFinder.find_spec(part, list(folders or ()))) is None:
            return False
        folders = found.submodule_search_locations
    return True
