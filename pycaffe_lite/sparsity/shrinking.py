"""Writes a smaller plain-Caffe net that computes the same function."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import FileError, NetError
from pycaffe_lite.files import StrPath, locate, refuse_overwriting, staged
from pycaffe_lite.net import Net
from pycaffe_lite.net.deploy import TOLERANCE, deploy_copy, is_scorer, relative_error
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.net.splits import is_in_place
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array, write_message
from pycaffe_lite.sparsity.cutting import Cutter
from pycaffe_lite.sparsity.routes import RouteFinder

_SIZED_BY = {"Convolution": "convolution_param", "InnerProduct": "inner_product_param"}


@dataclass(frozen=True)
class ShrinkReport:
    model: Path
    weights: Path
    widths: dict[str, tuple[int, int]]
    """Each Convolution's and InnerProduct's number of units, before and after."""
    kept: dict[str, tuple[int, str]]
    """By layer, how many dead units could not go, and why."""
    error: float
    """The largest relative difference between the two nets' outputs."""


def shrink(net: Net, prefix: StrPath) -> ShrinkReport:
    """Drops dead units and those that nothing reads, into PREFIX.prototxt and PREFIX.caffemodel.

    The function kept is that of the TEST phase. `net` is left as it was.
    """
    if not os.path.basename(prefix):  # noqa: PTH119 (pathlib drops a final slash)
        raise FileError(f"the prefix '{prefix}' has no file name, as 'folder/small' has")
    model, weights = Path(f"{prefix}.prototxt"), Path(f"{prefix}.caffemodel")
    refuse_overwriting(model, [net.defined_in] if net.defined_in else [])
    before, outputs = deploy_copy(net)
    tested = _test_layers(net.spec)
    finder = RouteFinder(
        _run(before, seed=0), _pinned_blobs(net, tested, outputs), _unfrozen_norms(tested)
    )
    cutter = Cutter(before, finder)
    arrays = {layer.name: cutter.arrays(layer) for layer in before.core_layers if layer.blobs}

    after = Net.from_spec(_resized(before.spec, arrays), net.defined_in)
    for name, blobs in after.params.items():
        for blob, values in zip(blobs, arrays[name], strict=True):
            blob.values.assign(values)
    _run(after, seed=0)  # Recurrent layers remember this pass, as those of `before` do.
    # On fresh input, a unit that was wrongly taken for constant would show.
    expected, found = (_run(each, seed=1).blobs for each in (before, after))
    error = max(relative_error(found[name].data, expected[name].data) for name in outputs)
    if error > TOLERANCE:
        raise NetError(f"the smaller net differs by {error:.2g}, so it was not written")

    spec = _resized(net.spec, arrays)
    _detach(spec, net)
    with staged(model) as draft:
        draft.write_text(text_format.MessageToString(spec), encoding="utf-8")
        write_message(weights, _caffemodel(after, net.name))
    widths = {
        layer.name: (_width(layer.spec), _width(after.layer_dict[layer.name].spec))
        for layer in before.core_layers
        if layer.type in _SIZED_BY
    }
    return ShrinkReport(model, weights, widths, cutter.kept, error)


def _run(net: Net, seed: int) -> Net:
    random = np.random.default_rng(seed)
    for name in net.inputs:
        net.blobs[name].values.assign(random.random(net.blobs[name].shape, np.float32))
    net.run_forward()
    return net


def _test_layers(spec: pb.NetParameter) -> list[pb.LayerParameter]:
    spec = pb.copy_of(spec)
    spec.state.phase = pb.TEST
    return active_layers(spec)


def _unfrozen_norms(layers: list[pb.LayerParameter]) -> set[str]:
    settings = {layer.name: layer.batch_norm_param for layer in layers if layer.type == "BatchNorm"}
    return {
        n for n, p in settings.items() if p.HasField("use_global_stats") and not p.use_global_stats
    }


def _pinned_blobs(net: Net, tested: list[pb.LayerParameter], outputs: list[str]) -> dict[str, str]:
    """Besides the outputs, what losses read, and what the layers of other phases and stages do."""

    def identity(spec: pb.LayerParameter) -> tuple[str, ...]:
        return spec.name, spec.type, *spec.bottom

    in_test = set(map(identity, tested))
    followed = {
        identity(spec)
        for spec in active_layers(net.spec)
        if not is_scorer(spec) and not any(spec.loss_weight)
        # A constant is read after every layer in place, so each of those has to be there in TEST.
        if identity(spec) in in_test or not is_in_place(spec, 0)
    }
    pinned = {
        name: f"layer '{spec.name}' ({spec.type}) needs all its channels"
        for spec in net.spec.layer
        if identity(spec) not in followed and not (spec.type == "Dropout" and is_in_place(spec, 0))
        for name in (*spec.bottom, *spec.top)
    }
    return pinned | {name: f"they are part of the output '{name}'" for name in outputs}


def _width(layer: pb.LayerParameter) -> int:
    return int(getattr(layer, _SIZED_BY[layer.type]).num_output)


def _resized(spec: pb.NetParameter, arrays: dict[str, list[Array]]) -> pb.NetParameter:
    spec = pb.copy_of(spec)
    for layer in (layer for layer in spec.layer if layer.name in arrays):
        layer.ClearField("blobs")
        if layer.type in _SIZED_BY:
            settings, (w, *bias) = getattr(layer, _SIZED_BY[layer.type]), arrays[layer.name]
            settings.num_output = w.shape[int(getattr(settings, "transpose", 0))]
            if bias and not settings.bias_term:
                settings.bias_term = True
    return spec


def _detach(spec: pb.NetParameter, net: Net) -> None:
    """Makes the definition one that real Caffe reads, in any phase and from any folder."""
    spec.ClearField("state")
    for layer in spec.layer:
        for param in layer.param:
            param.ClearField("group_decay_mult")
        for _, settings in layer.ListFields():
            for field in ("source", "mean_file"):
                name = getattr(settings, field, "")
                if name and net.defined_in and (net.defined_in.parent / name).exists():
                    setattr(settings, field, str(locate(name, net.defined_in)))


def _caffemodel(net: Net, name: str) -> pb.NetParameter:
    stored = pb.NetParameter(name=name)
    for layer in (layer for layer in net.core_layers if layer.blobs):
        blobs = stored.layer.add(name=layer.name, type=layer.type).blobs
        for blob in layer.blobs:
            encode_array(blobs.add(), blob.data)
    return stored
