"""Deciding which fork's layer is meant, where forks use one name differently."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from pycaffe_lite.core import Shape
from pycaffe_lite.core.layer import describe
from pycaffe_lite.core.registry import BVLC, Meaning, fork_names, forks_shown, meanings_of
from pycaffe_lite.errors import NetError, not_one_of
from pycaffe_lite.files import StrPath
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.hdf5 import read_any_weights

NET_EVIDENCE: list[Callable[[pb.NetParameter], Iterable[tuple[pb.LayerParameter, str, str]]]] = []
"""The dialects' functions that find their fork in how a net's layers fit together. Each yields
(layer, fork, reason). Only a layer's own fields and the user's choice count for more."""
COMPLETIONS: list[Callable[[pb.NetParameter], None]] = []
"""The dialects' functions that write out, once all is settled, what their fork leaves unsaid."""


def settle(
    net: pb.NetParameter, fork: str | None = None, weights: Sequence[StrPath] = ()
) -> dict[str, str]:
    """Fills in the `fork` of each layer that something settles. Returns the forks found, and why.

    A layer that stays in doubt is refused only when its class is needed.
    """
    if fork and fork not in fork_names():
        raise NetError(not_one_of("fork", fork, fork_names()))
    found = {fork: "it was asked for"} if fork else {}
    undecided = []
    unnamed = {id(layer): layer for layer in net.layer if not layer.fork}
    for layer in net.layer:
        meanings, shown = meanings_of(layer.type), forks_shown(layer)
        if layer.fork:
            found.setdefault(layer.fork, f"{describe(layer)} names it")
        elif len(shown) == 1:
            [(name, why)] = shown.items()
            found.setdefault(name, f"{describe(layer)} has {why}")
            # A layer that contradicts the user gets the user's fork, and so is refused.
            layer.fork = fork if fork in meanings and not meanings[name].needs_evidence else name
        elif meanings and not shown:
            undecided.append(layer)
            if len(meanings) == 1 and BVLC not in meanings:
                [name] = meanings
                found.setdefault(name, f"layer '{layer.name}' has the type {layer.type}")

    for layer, name, reason in (item for find in NET_EVIDENCE for item in find(net)):
        meanings = meanings_of(layer.type)
        is_open = {layer.fork, *forks_shown(layer)} <= {"", meanings[name].variant_of}
        if is_open and id(layer) in unnamed and fork not in meanings:
            layer.fork = name
            found.setdefault(name, reason)

    @cache  # Weights are slow to read, and most nets never need them here.
    def stored() -> dict[str, list[Shape]]:
        layers = (item for path in weights for item in read_any_weights(path).items())
        return {name: [x.values.shape for x in blobs.values()] for name, blobs in layers if blobs}

    def choices(layer: pb.LayerParameter) -> Iterator[list[Meaning]]:
        """The meanings that each kind of evidence points to, the strongest first."""
        meanings = meanings_of(layer.type).values()
        fitting = [meaning for meaning in meanings if meaning.fits(layer)]
        yield [meaning for meaning in fitting if meaning.fork == fork]
        yield [m for m in meanings if m.stores and m.stores(stored().get(layer.name, []))]
        yield [meaning for meaning in fitting if meaning.fork in others]
        yield [meaning for meaning in fitting if meaning.is_usual and fork]

    others = found.keys() - {BVLC}
    for layer in (layer for layer in undecided if not layer.fork):
        if chosen := next((each[0] for each in choices(layer) if len(each) == 1), None):
            layer.fork = chosen.fork
            if chosen.stores and chosen.stores(stored().get(layer.name, [])):
                found.setdefault(chosen.fork, f"the weights of {describe(layer)} show it")
    for complete in COMPLETIONS:
        complete(net)
    return found
