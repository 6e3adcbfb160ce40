"""What the exporter knows of each layer type: its ONNX form, and how to check that."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pycaffe_lite.core import Layer, Role
from pycaffe_lite.core.registry import meanings_of

Function = TypeVar("Function", bound=Callable[..., Any])


class Varying(NamedTuple):
    axis: int
    compare: Callable[..., float | None]


LOWERINGS: dict[str, Callable[..., Any]] = {}
SAMPLERS: dict[tuple[str, int], Callable[..., Any]] = {}
VARYING: dict[str, Varying] = {}


def kind_of(layer: Layer) -> str:
    """What a layer is registered under: `fork/Type`, its type or, in Python, `module.Class`."""
    spec = layer.spec
    if Role.IMPORTS_CODE in layer.roles:
        return f"{spec.python_param.module}.{spec.python_param.layer}"
    # A fork's class that extends another's may use that one's lowering.
    kinds = {m.layer_class: f"{fork}/{spec.type}" for fork, m in meanings_of(spec.type).items()}
    inherited = (kinds.get(base, "") for base in type(layer).__mro__)
    return next(filter(LOWERINGS.__contains__, inherited), str(spec.type))


def as_lowered(layer: Layer) -> Any:
    """What a lowering gets. For a plug-in, that is the user's own object."""
    return layer if Role.IMPORTS_CODE in layer.roles else layer.public


def lowers(*type_names: str) -> Callable[[Function], Function]:
    """Registers `lowering(graph, layer, *bottoms)`, which returns the top or a list of them.

    It raises ExportError for settings that it cannot express. The first line of its docstring,
    if it has one, is its note in the manual's table of layers.
    """

    def add(lowering: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(type_names, lowering))
        return lowering

    return add


def samples(type_name: str, bottom: int) -> Callable[[Function], Function]:
    """Registers `sampler(layer, shapes, random)`, for a bottom that takes only certain values.

    It gets the shapes of all the bottoms and a NumPy Generator, and returns an array for its own.
    The check uses it for the inputs that reach that bottom unchanged, and to run the layer alone.
    """

    def add(sampler: Function) -> Function:
        SAMPLERS[type_name, bottom] = sampler
        return sampler

    return add


def compares(type_name: str, axis: int) -> Callable[[Function], Function]:
    """Registers `compare(layer, found, expected)`, for tops whose `axis` varies with the data.

    It returns the relative error, or None if both arrays list nothing. Both sides have then been
    given the very same bottoms. The check also runs such a layer alone, on the bottoms that
    its samplers draw and the net's own values for the others, and there it must list something.
    """

    def add(compare: Function) -> Function:
        VARYING[type_name] = Varying(axis, compare)
        return compare

    return add
