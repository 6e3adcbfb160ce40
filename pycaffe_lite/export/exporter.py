"""The steps of an export: strip the net, lower its layers, check the result, save it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import text_format

import pycaffe_lite.export.lowerings  # noqa: F401 (registers them)
from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.errors import ExportError, NetError, locating
from pycaffe_lite.export.graph import Graph, Value
from pycaffe_lite.export.model import Dims, to_model
from pycaffe_lite.export.registry import LOWERINGS
from pycaffe_lite.export.verify import errors_against
from pycaffe_lite.files import MAX_FILE_BYTES, StrPath, write_bytes
from pycaffe_lite.net import Net
from pycaffe_lite.net.deploy import TOLERANCE, deploy_copy

_TRIAL_BATCHES = (1, 3)

Shapes = dict[str, Shape]


@dataclass(frozen=True)
class ExportReport:
    path: Path
    inputs: dict[str, Dims]
    outputs: dict[str, Dims]
    error: float
    """The largest relative difference between ONNX Runtime and the net."""
    preprocessing: dict[str, str]
    """For each input that a data layer transformed, what callers must now do themselves."""


def export(source: Net, path: StrPath) -> ExportReport:
    net, outputs = deploy_copy(source)
    _check_exportable(net)
    trials, dims = _plan_batches(net)
    graph, inputs, blobs = _lower(net, outputs, dims)
    if not set(inputs).isdisjoint(outputs):
        raise ExportError("an input is changed in place and is also an output; rename that top")
    declared = {name: (value, dims[name]) for name, value in inputs.items()}

    def model_with(names: list[str]) -> onnx.ModelProto:
        return to_model(graph, net.name, declared, {n: (blobs[n], dims[n]) for n in names}, blobs)

    model, preprocessing = model_with(outputs), _preprocessing(source, net)
    onnx.helper.set_model_props(
        model, {f"transform_param:{n}": p for n, p in preprocessing.items()}
    )
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ExportError(f"the export is not valid ONNX: {error}") from error
    worst = max(errors_against(net, model, outputs, trials).values())
    if worst > TOLERANCE:
        inner = [name for name in blobs if name not in inputs]
        culprit = _first_to_differ(net, errors_against(net, model_with(inner), inner, trials))
        raise ExportError(f"the export differs from the net by {worst:.2g}{culprit}")
    write_bytes(path, model.SerializeToString())
    takes, gives = ({name: dims[name] for name in names} for names in (net.inputs, outputs))
    return ExportReport(Path(path), takes, gives, worst, preprocessing)


def _check_exportable(net: Net) -> None:
    if missing := [str(layer) for layer in net.layers[1:] if layer.type not in LOWERINGS]:
        raise ExportError(f"there is no ONNX form for {', '.join(missing)}")
    if 4 * sum(parameter.blob.count for parameter in net.parameters) > MAX_FILE_BYTES:
        raise ExportError("the weights exceed the 2 GB that an ONNX file holds")
    for parameter in net.parameters:
        if not np.isfinite(parameter.blob.values.read_on_host()).all():
            raise ExportError(f"{parameter.owner} has weights that are not finite")


def _plan_batches(net: Net) -> tuple[list[Shapes], dict[str, Dims]]:
    """Input shapes to try, and every blob's axes. The batch is dynamic if the net allows that."""
    own = {name: net.blobs[name].shape for name in net.inputs}
    batch = own[net.inputs[0]][:1]
    trials = [
        {
            name: (n, *shape[1:]) if batch and shape[:1] == batch else shape
            for name, shape in own.items()
        }
        for n in _TRIAL_BATCHES
    ]
    try:
        small, large = (_reshaped(net, shapes) for shapes in trials)
    except NetError:
        return [own], dict(_reshaped(net, own))
    return trials, {
        name: tuple(a if a == b else "batch" for a, b in zip(shape, large[name], strict=True))
        for name, shape in small.items()
    }


def _reshaped(net: Net, inputs: Shapes) -> Shapes:
    for name, shape in inputs.items():
        net.blobs[name].reshape(*shape)
    net.reshape()
    return {name: blob.shape for name, blob in net.blobs.items()}


def _lower(
    net: Net, outputs: list[str], dims: dict[str, Dims]
) -> tuple[Graph, dict[str, Value], dict[str, Value]]:
    """The graph, its inputs, and the last value of each blob that folding has spared."""
    graph, inputs = Graph(), {name: Value(name) for name in net.inputs}
    blobs = dict(inputs)
    for layer in net.layers[1:]:
        graph.scope, spec = layer.name, layer.spec
        graph.top_shapes = [net.blobs[name].shape for name in spec.top]
        for name in spec.bottom:
            blobs[name].shape = net.blobs[name].shape
            blobs[name].dynamic = frozenset(
                i for i, n in enumerate(dims[name]) if isinstance(n, str)
            )
            if name in outputs and name not in spec.top:
                blobs[name].affine = None
        with locating(layer):
            tops = LOWERINGS[layer.type](graph, layer, *(blobs[name] for name in spec.bottom))
        tops = [tops] if isinstance(tops, Value) else tops
        if (
            tops and tops[0].affine and tops[0] is blobs[spec.bottom[0]]
        ):  # Folded, or open to folding.
            del blobs[spec.bottom[0]]
        blobs.update(zip(spec.top, tops, strict=True))
    return graph, inputs, blobs


def _first_to_differ(net: Net, errors: dict[str, float]) -> str:
    last_writers = {name: layer for layer in net.layers for name in layer.spec.top}
    wrong = [last_writers[name] for name, error in errors.items() if error > TOLERANCE]
    return f", starting at {min(wrong, key=net.layers.index)}" if wrong else ""


def _preprocessing(source: Net, net: Net) -> dict[str, str]:
    return {
        layer.spec.top[0]: text_format.MessageToString(layer.spec.transform_param, as_one_line=True)
        for layer in source.layers
        if not layer.spec.bottom and layer.spec.transform_param.ListFields()
        if layer.spec.top[0] in net.inputs
    }
