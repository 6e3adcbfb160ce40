"""Writes a smaller plain-Caffe net that computes the same function."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.core import Role
from pycaffe_lite.errors import FileError, NetError
from pycaffe_lite.files import StrPath, refuse_overwriting, staged
from pycaffe_lite.graph import Graph, Op
from pycaffe_lite.graph.inference import for_inference, on_inputs, read_inputs
from pycaffe_lite.graph.other_phases import pinned_blobs, unfrozen_norms
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.net import Net
from pycaffe_lite.net.comparing import TOLERANCE, relative_error
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.weights import borrow_weights
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.plugin_blocks import unpacked
from pycaffe_lite.sparsity.cutting import Cut, Cutter
from pycaffe_lite.sparsity.saving import save_all_phases

_FIRST_OWN_NUMBER = 9000
"""Caffe lacks the fields above it."""


@dataclass(frozen=True)
class ShrinkReport:
    model: Path
    weights: Path
    widths: dict[str, tuple[int, int]]
    """Each Convolution's and InnerProduct's number of units, before and after."""
    kept: dict[str, tuple[int, str]]
    """By layer, how many dead units could not go, and why."""
    error: float
    """The largest relative difference between the two nets."""


def shrink(net: Net, prefix: StrPath, loaded_from: Sequence[StrPath] = ()) -> ShrinkReport:
    """Drops dead units and those that nothing reads, into PREFIX.prototxt and PREFIX.caffemodel.

    The function kept is that of the TEST phase. `net` is left as it was. Layers that only other
    phases and stages have keep their weights from the files in `loaded_from`.
    """
    if not os.path.basename(prefix):  # noqa: PTH119 (pathlib drops a final slash)
        raise FileError(f"the prefix '{prefix}' has no file name, as 'folder/small' has")
    model, weights = Path(f"{prefix}.prototxt"), Path(f"{prefix}.caffemodel")
    refuse_overwriting(model, [net.defined_in] if net.defined_in else [])
    refuse_overwriting(weights, loaded_from)
    graph, outputs = for_inference(in_phase(net.spec, net.defined_in), freeze_statistics=True)
    shapes = {name: net.blobs[name].shape for name in read_inputs(graph)}
    before = Net.from_graph(on_inputs(graph, shapes), net.name)
    borrow_weights(before.nodes, net.nodes, NetError)
    if not (sized := before.graph.having(Role.MIXES_CHANNELS)):
        raise NetError("the net has no Convolution or InnerProduct layer to shrink")
    _run(before)
    pinned = pinned_blobs(net.spec)
    pinned |= {name: f"they are part of the output '{name}'" for name in outputs}
    cutter = Cutter(before, pinned, unfrozen_norms(net.spec))
    cuts = {node.layer.name: cutter.result(node) for node in before.nodes if node.layer.blobs}
    arrays = {name: cut.arrays for name, cut in cuts.items()}

    after = Net.from_spec(_resized(before.spec, cuts), net.defined_in)
    for name, blobs in after.params.items():
        for blob, values in zip(blobs, arrays[name], strict=True):
            blob.values.assign(values)
    if (error := _difference(before, after, outputs)) > TOLERANCE:
        raise NetError(f"the smaller net differs by {error:.2g}, so it was not written")

    spec = _resized(net.spec, cuts)
    _detach(spec, net)
    for layer in spec.layer:
        layer.ClearField("fork")  # No other program knows that field.
    with staged(model) as draft:
        draft.write_text(unpacked(text_format.MessageToString(spec)), encoding="utf-8")
        save_all_phases(net, weights, loaded_from, arrays)
    pairs = zip(sized, after.graph.having(Role.MIXES_CHANNELS), strict=True)
    widths = {old.spec.name: (_width(old), _width(new)) for old, new in pairs}
    return ShrinkReport(model, weights, widths, cutter.kept, error)


def _steps(net: Net, seed: int) -> Iterator[Node]:
    """Runs the net on random input, and gives each layer when it has run."""
    random = np.random.default_rng(seed)
    for name in net.inputs:
        net.blobs[name].values.assign(random.random(net.blobs[name].shape, np.float32))
    for index, node in enumerate(net.nodes):
        net.run_forward(index, index)
        yield node


def _run(net: Net) -> None:
    for node in _steps(net, seed=0):
        if not all(np.isfinite(top.values.read_on_host()).all() for top in node.top):
            raise NetError(f"on random input, {node.layer} gives values that are not finite")
        if node.op.is_a(Role.MIXES_CHANNELS) and not node.bottom[0].count:
            raise NetError(f"on random input, {node.layer} gets no samples to compare the nets on")


def _difference(before: Net, after: Net, outputs: list[str]) -> float:
    """Compares the outputs and the uncut layers with weights, as a Softmax can hide errors."""
    _run(after)  # Recurrent layers remember this pass, as those of `before` do.
    # On fresh input, a unit that was wrongly taken for constant would show.
    runs = zip(*(_steps(net, seed=1) for net in (before, after)), strict=True)
    errors = [
        relative_error(new.values.read_on_host(), old.values.read_on_host())
        for nodes in runs
        if nodes[0].op.is_a(Role.MIXES_CHANNELS)
        for old, new in zip(*(node.top for node in nodes), strict=True)
        if old.shape == new.shape
    ]
    errors += [relative_error(after.blobs[name].data, before.blobs[name].data) for name in outputs]
    return max(errors)


def _width(op: Op) -> int:
    return int(getattr(op.spec, op.layer.settings_field).num_output)


def _resized(spec: pb.NetParameter, cuts: dict[str, Cut]) -> pb.NetParameter:
    spec = pb.copy_of(spec)
    for layer, op in zip(spec.layer, Graph(spec.layer).ops, strict=True):
        if cut := cuts.get(layer.name):
            layer.ClearField("blobs")
        if cut and op.is_a(Role.MIXES_CHANNELS):
            settings, (w, *bias) = getattr(layer, op.layer.settings_field), cut.arrays
            if cut.groups:
                settings.group = cut.groups
            settings.num_output = w.shape[int(getattr(settings, "transpose", 0))]
            if bias and not settings.bias_term:
                settings.bias_term = True
    return spec


def _detach(spec: pb.NetParameter, net: Net) -> None:
    """Makes the definition one that real Caffe reads, in any phase and wherever it is put."""
    spec.ClearField("state")
    for layer in spec.layer:
        layer.ClearField("connectivity_mode")
        for param in layer.param:
            for own, _ in param.ListFields():
                if own.number > _FIRST_OWN_NUMBER:
                    param.ClearField(own.name)
        for _, settings in layer.ListFields():
            for field in ("source", "mean_file"):
                name = getattr(settings, field, "")
                beside = (net.defined_in or Path()).parent / name
                if not Path(name).exists() and beside.exists():
                    setattr(settings, field, str(beside.absolute()))
