"""Reasons to refuse an export: layers with no ONNX form, and weights that are not usable."""

from collections.abc import Iterable

from pycaffe_lite.core import Layer, Role
from pycaffe_lite.core.layer import fillers
from pycaffe_lite.core.registry import meanings_of
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.registry import LOWERINGS, kind_of
from pycaffe_lite.graph import Op
from pycaffe_lite.layer_types.python import find_class
from pycaffe_lite.net import Net
from pycaffe_lite.net.weights import not_finite
from pycaffe_lite.schema.text import ABSENT_TYPES


def unsupported(ops: Iterable[Op]) -> str:
    """A message on the layers that have no ONNX form, if there are any. Sources need none."""
    reasons, names = [], []
    for op in (op for op in ops if not op.is_a(Role.SOURCE)):
        if op.is_a(Role.IMPORTS_CODE) and kind_of(op.layer) not in LOWERINGS:
            try:
                find_class(op.spec)  # Its module may register a lowering.
            except Exception as error:  # A user's module may raise anything.
                reasons.append(f"cannot import {kind_of(op.layer)}: {error}")
        if kind_of(op.layer) not in LOWERINGS or op.why_unknown:
            names.append(str(op.layer))
        if op.why_unknown and (meanings_of(op.spec.type) or op.spec.type in ABSENT_TYPES):
            reasons.append(op.why_unknown)  # It says what to do.
    verdict = f"there is no ONNX form for {', '.join(names)}"
    return "; ".join([*dict.fromkeys(reasons), verdict]) if names else ""


def refuse_blank_weights(net: Net, source: Net) -> None:
    """`net` has the weights of `source`. Deploy nets seldom have fillers, so they start at 0."""
    layers = {x.name: x for x in source.core_layers if x.blobs and x.name in net.params}
    gaps = (name for name in source.loading_gaps.names() if name in layers)
    if skipped := [f"'{name}'" for name in gaps if not _may_be_set_by_hand(layers[name])]:
        raise ExportError(f"the weights files had nothing for {', '.join(skipped)}")
    unloaded = (x for name, x in layers.items() if not source.loading_gaps.was_loaded(name))
    if blank := [str(layer) for layer in unloaded if _is_blank(layer)]:
        raise ExportError(f"the weights of {', '.join(blank)} are all 0: load or train them first")


def _may_be_set_by_hand(layer: Layer) -> bool:
    """Whether a script may have set the weights to the very values that their filler gave.

    The only sign is that it has asked for `.data`, which a Python layer does by itself.
    No script can have matched a random filler.
    """
    is_pinned = any(blob.values.storage.pinned for blob in layer.blobs)
    is_taken = is_pinned and Role.USER_CODE not in layer.roles
    return is_taken and all(x.type in ("constant", "bilinear") for *_, x in fillers(layer.spec))


def _is_blank(layer: Layer) -> bool:
    """Whether the weights are all 0 for want of a filler, or from one that no script has seen."""
    if Role.LINEAR not in layer.roles or layer.blobs[0].values.read_on_host().any():
        return False
    filler = next((x for _, name, x in fillers(layer.spec) if name == "weight_filler"), None)
    return filler is None or (
        filler.type == "constant" and not filler.value and not layer.blobs[0].values.storage.pinned
    )


def refuse_unusable(net: Net, outputs: list[str]) -> None:
    if not set(net.inputs).isdisjoint(outputs):
        raise ExportError("an input is changed in place and is also an output; rename that top")
    if layer := not_finite(net.core_layers):
        raise ExportError(f"{layer} has weights that are not finite")
