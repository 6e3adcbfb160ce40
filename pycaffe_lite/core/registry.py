"""The layer types by name, and the meanings that forks give to one name."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.layer import Layer, describe
from pycaffe_lite.errors import NetError, not_one_of, suggestion
from pycaffe_lite.plugins import load_installed_plugins
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import why_absent

BVLC = "bvlc"
LayerClass = TypeVar("LayerClass", bound=type[Layer])


class Meaning(NamedTuple):
    """What one fork means by a layer type, and how to tell that from another fork's meaning."""

    layer_class: type[Layer]
    fork: str
    evidence: Callable[[pb.LayerParameter], str] = lambda spec: ""
    """Says what in a layer's own definition shows this meaning, if anything does."""
    stores: Callable[[list[Shape]], bool] | None = None
    """Whether blobs of these shapes, in a weights file, show this meaning."""
    needs_evidence: bool = False
    """True if the fork only adds fields: without them, even its own files mean the usual layer."""
    is_usual: bool = False
    """True if this meaning holds when nothing shows another, as BVLC's always does."""
    variant_of: str = ""
    """The fork whose fields it has too, so that its evidence does not rule this meaning out."""

    def fits(self, spec: pb.LayerParameter) -> bool:
        """Whether --fork, the weights or the other layers may choose this meaning for a layer."""
        counts = self.layer_class.num_bottoms
        takes = len(spec.bottom) in ([counts] if isinstance(counts, int) else counts)
        return takes and not self.needs_evidence


_MEANINGS: dict[str, dict[str, Meaning]] = {}
"""By type, and then by fork."""


def register(type_name: str, **signs: Any) -> Callable[[LayerClass], LayerClass]:
    """A class belongs to the fork whose folder it is in. `signs` are fields of Meaning."""

    def add(cls: LayerClass) -> LayerClass:
        in_folder = cls.__module__.partition("pycaffe_lite.dialects.")[2]
        fork = in_folder.partition(".")[0] or BVLC
        known = _MEANINGS.setdefault(type_name, {})
        # Only a fork may give a second meaning to a name.
        if taken := known.get(fork) if in_folder else next(iter(known.values()), None):
            owner = taken.layer_class.__module__
            raise NetError(f"the layer type '{type_name}' is already registered, by {owner}")
        known[fork] = Meaning(cls, fork, is_usual=fork == BVLC)._replace(**signs)
        return cls

    return add


def fields_given(block: Any, *names: str) -> str:
    """Lists which of the fields a settings block gives, in words for `Meaning.evidence`."""
    return " and ".join(filter(block.HasField, names))


def meanings_of(type_name: str) -> dict[str, Meaning]:
    load_installed_plugins()
    return _MEANINGS.get(type_name, {})


def forks_shown(spec: pb.LayerParameter) -> dict[str, str]:
    """The forks that a layer's own definition points to, each with its evidence."""
    return {fork: why for fork, m in meanings_of(spec.type).items() if (why := m.evidence(spec))}


def meaning_of(spec: pb.LayerParameter) -> Meaning:
    """Goes by the layer's own fields. `dialects.settle` has put other evidence in its `fork`."""
    if not (meanings := meanings_of(spec.type)):
        hint = why_absent(spec.type) or suggestion(spec.type, _MEANINGS)
        raise NetError(f"layer '{spec.name}' has the unknown type '{spec.type}'{hint}")
    shown = forks_shown(spec)
    if spec.fork:
        if spec.fork not in meanings:
            raise NetError(f"{describe(spec)}: {not_one_of('fork', spec.fork, meanings)}")
        shown.pop(meanings[spec.fork].variant_of, None)
        shown.setdefault(spec.fork, "as asked for")
    if len(shown) > 1:
        sides = " and ".join(f"{fork}'s ({why})" for fork, why in shown.items())
        raise NetError(f"{describe(spec)}: it cannot be both {sides}")
    if chosen := [*shown, *(x for x, m in meanings.items() if m.is_usual or len(meanings) == 1)]:
        return meanings[chosen[0]]
    ranked = sorted(meanings, key=lambda fork: bool(meanings[fork].variant_of))
    choices = [fork for fork in ranked if meanings[fork].fits(spec)] or ranked
    raise NetError(
        f"{describe(spec)}: forks differ on this type, and the file does not show which is meant; "
        f"give {' or '.join(f'--fork {fork}' for fork in choices)} (in Python, fork=)"
    )


def layer_class(spec: pb.LayerParameter) -> type[Layer]:
    return meaning_of(spec).layer_class


def layer_type_list() -> list[str]:
    load_installed_plugins()
    return sorted(_MEANINGS)


def fork_names() -> list[str]:
    return sorted({fork for meanings in _MEANINGS.values() for fork in meanings})
