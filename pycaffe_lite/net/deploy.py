"""The part of a net that inference needs, and the test that a rewritten net must pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.core.layer import layer_class
from pycaffe_lite.errors import NetError
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.net.net import Net
from pycaffe_lite.net.wiring import unread_tops
from pycaffe_lite.schema import messages as pb

TOLERANCE = 1e-4
"""On `relative_error`."""


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference, relative to the largest expected value."""
    if found.shape != expected.shape or not np.isfinite(found - expected).all():
        return np.inf
    scale = max(float(np.abs(expected).max()), float(np.finfo(np.float32).tiny))
    return float(np.abs(found - expected).max()) / scale


def deploy_copy(net: Net) -> tuple[Net, list[str]]:
    """A TEST net on the same weights, with inputs for data and no losses; and its outputs."""
    specs = active_layers(net.spec)
    sources = [name for spec in specs if _is_source(spec) for name in spec.top]
    layers = [
        _for_inference(spec) for spec in specs if not _is_source(spec) and not is_scorer(spec)
    ]
    predictions = _predictions([spec for spec in specs if is_scorer(spec)], layers, set(net.blobs))

    computed = {name for layer in layers for name in layer.top}
    outputs = sorted(computed & {*unread_tops(layers), *predictions})
    if not outputs:
        raise NetError("the net computes nothing but losses and accuracies")
    read = {name for layer in layers for name in layer.bottom}
    inputs = pb.LayerParameter(name="input", type="Input", top=[n for n in sources if n in read])
    for name in inputs.top:
        if not net.blobs[name].count:
            raise NetError(f"input '{name}' has no shape")
        inputs.input_param.shape.add().dim.extend(net.blobs[name].shape)

    deploy = Net.from_spec(pb.NetParameter(name=net.name, layer=[inputs, *layers]), net.defined_in)
    deploy.share_with(net)
    return deploy, outputs


def _is_source(spec: pb.LayerParameter) -> bool:
    return not spec.bottom and spec.type != "Parameter"


def is_scorer(spec: pb.LayerParameter) -> bool:
    return layer_class(spec).is_loss or spec.type in ("Accuracy", "HDF5Output")


def _predictions(
    scorers: list[pb.LayerParameter], layers: list[pb.LayerParameter], taken: set[str]
) -> list[str]:
    """What the scorers judged. Adds to `layers` the Softmax that a SoftmaxWithLoss implies."""
    softmaxes = {layer.bottom[0]: layer.top[0] for layer in layers if layer.type == "Softmax"}
    for loss in scorers:
        scores = loss.bottom[0]
        if loss.type == "SoftmaxWithLoss" and scores not in softmaxes:
            name = softmaxes[scores] = next(n for n in _probability_names(scores) if n not in taken)
            taken.add(name)
            layers.append(pb.LayerParameter(name=name, type="Softmax", bottom=[scores], top=[name]))
            layers[-1].softmax_param.CopyFrom(loss.softmax_param)
    return [softmaxes.get(scorer.bottom[0], scorer.bottom[0]) for scorer in scorers]


def _probability_names(scores: str) -> Iterator[str]:
    name = "prob"
    while True:
        yield name
        name = f"{scores}_{name}"


def _for_inference(spec: pb.LayerParameter) -> pb.LayerParameter:
    for field in ("phase", "include", "exclude", "loss_weight", "propagate_down", "blobs"):
        spec.ClearField(field)
    if spec.type == "BatchNorm":
        spec.batch_norm_param.use_global_stats = True
    _drop_fillers(spec)
    return spec


def _drop_fillers(spec: Any) -> None:
    """The weights will be shared, and drawing them would move a training run's random stream."""
    for field, settings in spec.ListFields():
        if field.name.endswith("_param"):
            for inner, _ in settings.ListFields():
                if inner.name.endswith("filler"):
                    settings.ClearField(inner.name)
