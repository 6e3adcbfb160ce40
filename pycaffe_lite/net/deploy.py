"""The part of a net that inference needs, and the test that a rewritten net must pass."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.registry import layer_class, layer_type_list
from pycaffe_lite.errors import NetError
from pycaffe_lite.layer_types.normalization import uses_global_stats
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.net.net import Net
from pycaffe_lite.net.wiring import unread_tops
from pycaffe_lite.schema import messages as pb

TOLERANCE = 1e-4
"""On `relative_error`."""


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference, relative to the largest expected value. It is never NaN."""
    scale = max(float(np.abs(expected).max(initial=0)), float(np.finfo(np.float32).tiny))
    return largest_difference(found, expected) / scale if np.isfinite(scale) else np.inf


def largest_difference(found: NDArray[Any], expected: NDArray[Any]) -> float:
    if found.shape != expected.shape:
        return np.inf
    with np.errstate(all="ignore"):
        largest = float(np.abs(found - expected).max(initial=0))
    return largest if np.isfinite(largest) else np.inf


class Inference(NamedTuple):
    """A definition without its losses."""

    sources: list[pb.LayerParameter]
    layers: list[pb.LayerParameter]
    outputs: list[str]
    """OpenCV gives a Caffe net's last output and an ONNX file's first, so the last comes first."""


def deploy_copy(net: Net) -> tuple[Net, list[str]]:
    """A TEST net on the same weights, with inputs for data and no losses; and its outputs."""
    sources, layers, outputs = for_inference(net.spec)
    freeze_statistics(layers)
    shapes = {name: net.blobs[name].shape for name in inputs_of(sources, layers)}
    deploy = on_inputs(net.name, shapes, layers, net.defined_in)
    deploy.share_with(net)
    return deploy, outputs


def for_inference(spec: pb.NetParameter) -> Inference:
    specs = active_layers(spec)
    sources, layers, scorers = [], [], []
    scores: set[str] = set()
    for each in specs:
        if is_scorer(each):
            scorers.append(each)
            scores.update(each.top)
        elif scores.intersection(each.bottom):
            scores.update(each.top)
        elif is_source(each):
            sources.append(each)
        else:
            if each.type == "BatchNorm":  # Its own `phase` is about to go.
                each.batch_norm_param.use_global_stats = uses_global_stats(each)
            layers.append(without_training(each))
    judged = {name for scorer in scorers for name in scorer.bottom}
    softmaxes = _add_softmaxes(scorers, layers, {name for each in specs for name in each.top})
    predictions = {softmaxes.get(name, name) for name in _predictions(scorers, layers)}
    computed = {name for layer in layers for name in layer.top}
    # A layer without tops, such as Silence, hides its bottoms, unless they are all there is.
    silenced = {name for layer in layers if not layer.top for name in layer.bottom}
    outputs = computed & (set(unread_tops(layers)) - judged | predictions) or computed & silenced
    if not outputs:
        raise NetError("the net computes nothing but losses and accuracies")
    last = next((name for name in _from_the_end(specs, softmaxes) if name in outputs), None)
    return Inference(sources, layers, sorted(outputs, key=lambda name: (name != last, name)))


def _from_the_end(specs: list[pb.LayerParameter], softmaxes: dict[str, str]) -> Iterator[str]:
    """What each layer gives or, if it is dropped, what it was given."""
    for spec in reversed(specs):
        if is_scorer(spec):
            yield from (softmaxes.get(name, name) for name in spec.bottom)
        else:
            yield from spec.top or spec.bottom


def inputs_of(
    sources: Sequence[pb.LayerParameter], layers: Sequence[pb.LayerParameter]
) -> list[str]:
    read = {name for layer in layers for name in layer.bottom}
    return [name for source in sources for name in source.top if name in read]


def on_inputs(
    name: str,
    shapes: Mapping[str, Shape],
    layers: Sequence[pb.LayerParameter],
    defined_in: Path | None,
) -> Net:
    """A TEST net of an Input layer with those tops, and then `layers`."""
    if not shapes:
        raise NetError("the net's outputs depend on no input")
    inputs = pb.LayerParameter(name="input", type="Input", top=shapes)
    for top, shape in shapes.items():
        if 0 in shape:
            raise NetError(f"input '{top}' has no shape")
        inputs.input_param.shape.add().dim.extend(shape)
    return Net.from_spec(pb.NetParameter(name=name, layer=[inputs, *layers]), defined_in)


def freeze_statistics(layers: Sequence[pb.LayerParameter]) -> None:
    for spec in layers:
        if spec.type == "BatchNorm":
            spec.batch_norm_param.use_global_stats = True


def is_source(spec: pb.LayerParameter) -> bool:
    return not spec.bottom and spec.type != "Parameter"


def is_scorer(spec: pb.LayerParameter) -> bool:
    """A user's or a fork's layer is known for one by its loss weight or by its type's name."""
    if spec.type == "Python" or spec.type not in layer_type_list():
        kind = spec.python_param.layer or spec.type
        return any(spec.loss_weight) or bool(re.search("(Loss|Accuracy)(Layer)?$", kind))
    return layer_class(spec).is_loss or spec.type in ("Accuracy", "HDF5Output")


def _add_softmaxes(
    scorers: list[pb.LayerParameter], layers: list[pb.LayerParameter], taken: set[str]
) -> dict[str, str]:
    """Adds the Softmax that each SoftmaxWithLoss implies. Returns all their tops, by bottom."""
    softmaxes = {layer.bottom[0]: layer.top[0] for layer in layers if layer.type == "Softmax"}
    for loss in reversed(scorers):  # The last is the main head, and gets the plain name.
        if loss.type == "SoftmaxWithLoss" and loss.bottom and loss.bottom[0] not in softmaxes:
            scores = loss.bottom[0]
            name = softmaxes[scores] = next(n for n in _probability_names(scores) if n not in taken)
            taken.add(name)
            layers.append(pb.LayerParameter(name=name, type="Softmax", bottom=[scores], top=[name]))
            layers[-1].softmax_param.CopyFrom(loss.softmax_param)
    return softmaxes


def _predictions(
    scorers: list[pb.LayerParameter], layers: list[pb.LayerParameter]
) -> Iterator[str]:
    """What the scorers judge, without their targets.

    A later bottom is a prediction too if the first is an input, or if it is another end of the
    layers that the first's inputs feed, as in a siamese net.
    """
    origins: dict[str, set[str]] = {}
    for layer in layers:
        inputs = {origin for name in layer.bottom for origin in origins.get(name, [name])}
        origins.update(dict.fromkeys(layer.top, inputs))
    ends = unread_tops(layers)
    for first, *others in (scorer.bottom for scorer in scorers if scorer.bottom):
        yield first
        for name in others:
            if first not in origins or (name in ends and origins[name] & origins[first]):
                yield name


def _probability_names(scores: str) -> Iterator[str]:
    name = "prob"
    while True:
        yield name
        name = f"{scores}_{name}"


def without_training(spec: pb.LayerParameter) -> pb.LayerParameter:
    for field in ("phase", "include", "exclude", "loss_weight", "propagate_down", "blobs"):
        spec.ClearField(field)
    # The weights will be shared, and drawing them would move a training run's random stream.
    for block, name, _ in list(fillers(spec)):
        block.ClearField(name)
    return spec


def fillers(spec: pb.LayerParameter) -> Iterator[tuple[Any, str, pb.FillerParameter]]:
    """Each filler, after the block and the field that hold it."""
    for field, block in spec.ListFields():
        for inner, value in block.ListFields() if field.name.endswith("_param") else ():
            if inner.message_type is pb.FillerParameter.DESCRIPTOR:
                for filler in [value] if isinstance(value, pb.FillerParameter) else value:
                    yield block, inner.name, filler
