"""The steps of an export: strip the net, lower its layers, check the result, save it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

from pycaffe_lite import backends
from pycaffe_lite.dialects import settle
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export import refusals
from pycaffe_lite.export.axes import AxisPlan, plan_axes, reshaped
from pycaffe_lite.export.feeding import describe_inputs, plan_sizing
from pycaffe_lite.export.labels import record_classes
from pycaffe_lite.export.onnx_graph import Dims, OnnxGraph
from pycaffe_lite.export.options import Options, asks_for_fixed_sides, refuse_misuse
from pycaffe_lite.export.preprocessing import Preprocessing, plan_preprocessing, training_transforms
from pycaffe_lite.export.stored_definition import read_stored_definition, refuse_unclaimed
from pycaffe_lite.export.stripping import Stripped, read_definition, strip
from pycaffe_lite.export.translation import translate
from pycaffe_lite.files import StrPath, refuse_overwriting, write_bytes
from pycaffe_lite.net import Net
from pycaffe_lite.net.weights import borrow_weights

if TYPE_CHECKING:
    from pycaffe_lite.export.model import Model
    from pycaffe_lite.export.precision import Comparison

# An export runs the net a few times only, which is not worth compiling the tuned kernels for.
_on_reference_kernels = backends.using(backends.cpu_backend("numpy"))


@dataclass(frozen=True)
class ExportReport:
    path: Path
    inputs: dict[str, Dims]
    outputs: dict[str, Dims]
    error: float
    """The largest relative difference between ONNX Runtime and the net."""
    preprocessing: dict[str, str]
    """For each input that a data layer transformed, that layer's `transform_param`."""
    built_in: dict[str, str]
    """For each input that the graph preprocesses, how."""
    fixed_because: str = ""
    """Why the graph takes one height and width, if the net takes others and none was asked for."""
    feeding: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each input, what to give it, in words, by topic."""
    comparison: "Comparison | None" = None
    """Of an int8 or fp16 file with the float32 one, which `error` is about."""


@_on_reference_kernels
def export_onnx(net: Net, path: StrPath, **options: Unpack[Options]) -> ExportReport:
    """Writes the net's inference graph, once ONNX Runtime has reproduced the net with it.

    BatchNorm is frozen, Dropout is dropped, and data and loss layers give way to inputs and
    outputs. `net` is left as it was.
    """
    refuse_overwriting(path, [net.defined_in] if net.defined_in else [])
    shapes = {name: blob.shape for name, blob in net.blobs.items()}
    stripped = strip(net.spec, net.defined_in, shapes, options)
    borrow_weights(stripped.net.nodes, net.nodes, ExportError)
    refusals.refuse_blank_weights(stripped.net, net)
    return _export(stripped, path, options)


@_on_reference_kernels
def export_files(
    model: StrPath | None,
    weights: StrPath | Sequence[StrPath],
    path: StrPath,
    *,
    level: int | None = None,
    stages: Iterable[str] = (),
    fork: str | None = None,
    **options: Unpack[Options],
) -> ExportReport:
    """As `export_onnx`, but only the layers that the outputs need have to be able to run.

    If `model` is None, the first weights file gives the definition.
    """
    files = [weights] if isinstance(weights, str | os.PathLike) else list(weights)
    refuse_overwriting(path, [source := model or files[0], *files])
    if model:
        spec = read_definition(model, level, stages)
    else:
        spec = read_stored_definition(source, options.get("shapes") or ())
    settle(spec, fork, files)
    stripped = strip(spec, Path(source), {}, options, is_from_binary=not model)
    report = stripped.net.copy_from(*files, complete=True)
    if not model:
        refuse_unclaimed(report.ignored, stripped.net.graph.ops, source)
    return _export(stripped, path, options)


class _Proven(NamedTuple):
    """A float32 model that has passed the check."""

    model: "Model"
    graph: OnnxGraph
    report: ExportReport


def _export(stripped: Stripped, path: StrPath, options: Options) -> ExportReport:
    # ONNX and its runtime are slow to import.
    from pycaffe_lite.export.precision import narrowed
    from pycaffe_lite.export.unsuppressed import Cut

    refuse_misuse(options, path)
    model, graph, report = _at_most_sizes(stripped, path, options)
    content, cut = model.content, None
    if options.get("suppression") is False:
        cut = Cut(stripped, model, graph, report.outputs)
        content, report = cut(content), replace(report, outputs=cut.outputs)
    if options.get("precision"):
        content, comparison = narrowed(stripped, model, graph, options, cut)
        report = replace(report, comparison=comparison)
    write_bytes(path, content)
    return report


def _at_most_sizes(stripped: Stripped, path: StrPath, options: Options) -> _Proven:
    """Tries a graph of any height and width first. Unless that was demanded, one size will do."""
    net = stripped.net
    refusals.refuse_unusable(net, stripped.outputs)
    preprocessing = plan_preprocessing(stripped, options, path)
    own, reason = {name: net.blobs[name].shape for name in net.inputs}, ""
    try:
        if options.get("dynamic"):
            _refuse_one_size(preprocessing)
        plan = plan_axes(net, options)
        if plan.has_sides:
            _refuse_one_size(preprocessing)
            return _prove(stripped, path, options, preprocessing, plan)
    except ExportError as error:
        if options.get("dynamic") or asks_for_fixed_sides(options):
            raise
        # A user's lowering, say, may be right at the net's own size alone.
        reason = str(error)
        reshaped(net, own)
        plan = plan_axes(net, options | {"dynamic": False})
    proven = _prove(stripped, path, options, preprocessing, plan)
    return proven._replace(report=replace(proven.report, fixed_because=reason))


def _refuse_one_size(preprocessing: Mapping[str, Preprocessing]) -> None:
    if any(steps.fits_one_size for steps in preprocessing.values()):
        raise ExportError("a mean or scale image fits one size only; give a value for each channel")


def _prove(
    stripped: Stripped,
    path: StrPath,
    options: Options,
    preprocessing: Mapping[str, Preprocessing],
    plan: AxisPlan,
) -> _Proven:
    from pycaffe_lite.export.model import to_model
    from pycaffe_lite.export.verify import Check

    net, dims = stripped.net, plan.dims
    graph = OnnxGraph("preprocess", for_one_size=asks_for_fixed_sides(options))
    translation = translate(graph, net, stripped.outputs, dims, preprocessing)
    takes, gives = ({name: dims[name] for name in x} for x in (net.inputs, stripped.outputs))
    for name in (name for name, steps in preprocessing.items() if steps.takes_bytes):
        takes[name] = dims[name][0], *dims[name][2:], dims[name][1]

    trained_with = training_transforms(stripped)
    built_in = {name: text for name, steps in preprocessing.items() if (text := str(steps))}
    metadata = {f"transform_param:{name}": text for name, text in trained_with.items()}
    metadata |= {f"built_in:{name}": text for name, text in built_in.items()}
    metadata |= plan_sizing(stripped, options)
    metadata |= record_classes(options.get("labels"), graph, net.blobs[stripped.outputs[0]].shape)
    as_bytes = [name for name, steps in preprocessing.items() if steps.takes_bytes]
    feeding = describe_inputs(takes, as_bytes, metadata)

    inputs = {name: (value, takes[name]) for name, value in translation.inputs.items()}
    outputs = {name: (translation.blobs[name], gives[name]) for name in gives}
    compacts = not (options.get("dense_weights") or options.get("precision"))
    model = to_model(
        graph, net.name, inputs, outputs, translation.blobs, metadata, compacts=compacts
    )
    model.validate()
    error = Check(net, model, translation, preprocessing, plan.trials).run()
    report = ExportReport(Path(path), takes, gives, error, trained_with, built_in, "", feeding)
    return _Proven(model, graph, report)
