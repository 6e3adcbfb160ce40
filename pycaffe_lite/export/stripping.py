"""From any definition to a net with only inputs, and the layers that the outputs need."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from google.protobuf import text_format

from pycaffe_lite.core import Role, Shape
from pycaffe_lite.dialects import settle
from pycaffe_lite.dialects.stand_ins import with_stand_ins
from pycaffe_lite.errors import CaffeError, ExportError, FileError, suggestion
from pycaffe_lite.export.options import Options
from pycaffe_lite.export.refusals import unsupported
from pycaffe_lite.export.stored_definition import refuse_uncertain
from pycaffe_lite.files import StrPath
from pycaffe_lite.graph import Graph, Op, inference
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, read_prototxt


class Stripped(NamedTuple):
    net: Net
    outputs: list[str]
    original: pb.NetParameter


def read_definition(path: StrPath, level: int | None, stages: Iterable[str]) -> pb.NetParameter:
    """Sets the phase to TEST, unless only TRAIN has data."""
    try:
        spec = read_net(path)
    except FileError as error:
        if message := _unsupported_despite_unknown_fields(path):
            raise ExportError(f"{error}; and {message}") from None
        raise
    spec.state.MergeFrom(pb.NetState(phase=pb.TEST, level=level, stage=stages))
    if not in_phase(spec, None).having(Role.SOURCE):
        spec.state.phase = pb.TRAIN
    return spec


def _unsupported_despite_unknown_fields(path: StrPath) -> str:
    """A fork's layer usually has settings of its own, and parsing stops at the first of them."""
    with suppress(text_format.ParseError):
        spec = text_format.Parse(read_prototxt(path), pb.NetParameter(), allow_unknown_field=True)
        settle(spec)
        return unsupported(op for op in Graph(spec.layer).ops if not op.is_a(Role.SCORER))
    return ""


def strip(
    spec: pb.NetParameter,
    defined_in: Path | None,
    known: Mapping[str, Shape],
    options: Options,
    *,
    is_from_binary: bool = False,
) -> Stripped:
    """The net's weights are still blank. Sources are opened only for shapes that are not known."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise ExportError(f"there is no option {', '.join(sorted(unknown))}")
    is_for_training = spec.state.phase == pb.TRAIN or bool(Graph(spec.layer).having(Role.SCORER))
    whole = in_phase(with_stand_ins(spec), defined_in)
    graph, outputs = inference.for_inference(whole, freeze_statistics=is_for_training)
    given = _checked_shapes(options.get("shapes") or {}, graph)
    if chosen := options.get("outputs"):
        outputs = _checked_outputs([chosen] if isinstance(chosen, str) else chosen, graph)
    graph = inference.needed_for(graph, outputs)
    if is_from_binary:
        builds_in = bool(options.get("preprocess") or options.get("uint8"))
        refuse_uncertain(graph.ops, str(defined_in), with_sources=builds_in)
    if message := unsupported(graph.ops):
        raise ExportError(message)

    sources, read = graph.having(Role.SOURCE), inference.read_inputs(graph)
    varying = [op for op in sources if not op.is_a(Role.CONSTANT) or given.keys() & op.spec.top]
    shapes, inputs = {**known, **given}, dict[str, Shape]()
    for source in varying or sources:
        tops = [name for name in source.spec.top if name in read]
        if missing := [name for name in tops if name not in shapes]:
            shapes = opened(source, missing) | shapes
        inputs |= {name: shapes[name] for name in tops}
    return Stripped(Net.from_graph(inference.on_inputs(graph, inputs), spec.name), outputs, spec)


def _checked_shapes(shapes: Mapping[str, Sequence[int]], graph: Graph) -> dict[str, Shape]:
    names = [y.name for source in graph.having(Role.SOURCE) for y in source.tops]
    for name, shape in shapes.items():
        if name not in names:
            raise ExportError(f"there is no input '{name}'; the net has {', '.join(names)}")
        if not all(isinstance(n, Integral) and 0 < int(n) < 2**31 for n in shape):
            raise ExportError(f"the sizes of '{name}' must be whole numbers above 0, not {shape}")
    return {name: tuple(map(int, shape)) for name, shape in shapes.items()}


def _checked_outputs(names: Sequence[str], graph: Graph) -> list[str]:
    computed = inference.computed_blobs(graph)
    for name in names:
        if name not in computed:
            raise ExportError(f"no layer computes a blob '{name}'{suggestion(name, computed)}")
    return list(dict.fromkeys(names))


def opened(source: Op, tops: list[str]) -> dict[str, Shape]:
    try:
        alone = Net.from_graph(Graph([source.spec], source.layer.defined_in))
        return {name: blob.shape for name, blob in alone.blobs.items()}
    except CaffeError as error:
        raise ExportError(
            f"{error}. To export without it, give the shape of {' and '.join(map(repr, tops))}, "
            f"as in --shape {tops[0]}=1,3,224,224"
        ) from None
