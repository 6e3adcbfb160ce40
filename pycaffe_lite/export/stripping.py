"""From any definition to a net with only inputs, and the layers that the outputs need."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from google.protobuf import text_format

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.storage import Storage
from pycaffe_lite.errors import CaffeError, ExportError, FileError, suggestion
from pycaffe_lite.export.options import Options
from pycaffe_lite.export.refusals import refuse_unsupported, unsupported
from pycaffe_lite.files import StrPath
from pycaffe_lite.net import Net, deploy
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, read_prototxt

Specs = list[pb.LayerParameter]


class Stripped(NamedTuple):
    net: Net
    outputs: list[str]
    original: pb.NetParameter

    def borrow_weights(self, owner: Net) -> None:
        for name, blobs in self.net.params.items():
            needed, held = ([blob.shape for blob in each] for each in (blobs, owner.params[name]))
            if needed != held:
                raise ExportError(
                    f"with these input shapes, {self.net.layer_dict[name]} needs weights of "
                    f"shapes {needed}, but it has {held}"
                )
        self.net.share_with(owner)
        # A layer that uses its batch's statistics adds them to its blobs, which must be copies.
        for layer in self.net.core_layers:
            for blob in layer.blobs if not getattr(layer, "frozen", True) else ():
                values, blob.values.storage = blob.values.read_on_host(), Storage()
                blob.values.assign(values)


def read_definition(path: StrPath, level: int | None, stages: Iterable[str]) -> pb.NetParameter:
    """In TEST, unless only TRAIN has data."""
    try:
        spec = read_net(path)
    except FileError as error:
        if message := _unsupported_despite_unknown_fields(path):
            raise ExportError(f"{error}; and {message}") from None
        raise
    spec.state.MergeFrom(pb.NetState(phase=pb.TEST, level=level, stage=stages))
    if not any(map(deploy.is_source, active_layers(spec))):
        spec.state.phase = pb.TRAIN
    return spec


def _unsupported_despite_unknown_fields(path: StrPath) -> str:
    """A fork's layer usually has settings of its own, and parsing stops at the first of them."""
    with suppress(text_format.ParseError):
        spec = text_format.Parse(read_prototxt(path), pb.NetParameter(), allow_unknown_field=True)
        return unsupported(s for s in spec.layer if s.bottom and not deploy.is_scorer(s))
    return ""


def strip(
    spec: pb.NetParameter, defined_in: Path | None, known: Mapping[str, Shape], options: Options
) -> Stripped:
    """The net's weights are still blank. Sources are opened only for shapes that are not known."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise ExportError(f"there is no option {', '.join(sorted(unknown))}")
    sources, layers, outputs = deploy.for_inference(spec)
    given = _checked_shapes(options.get("shapes") or {}, sources)
    if any(map(deploy.is_scorer, spec.layer)) or spec.state.phase == pb.TRAIN:
        deploy.freeze_statistics(layers)
    if chosen := options.get("outputs"):
        outputs = _checked_outputs([chosen] if isinstance(chosen, str) else chosen, layers)
    layers = _needed(layers, outputs)
    refuse_unsupported(layers)

    read = deploy.inputs_of(sources, layers)
    sources = [source for source in sources if set(source.top).intersection(read)]
    constants = [source for source in sources if _is_constant(source, given)]
    if len(constants) < len(sources):
        sources = [source for source in sources if source not in constants]
        layers = [_in_any_phase(constant) for constant in constants] + layers
    shapes = {**known, **given}
    for source in sources:
        if missing := [name for name in source.top if name in read and name not in shapes]:
            shapes = _opened(source, missing, defined_in) | shapes
    inputs = {name: shapes[name] for name in deploy.inputs_of(sources, layers)}
    return Stripped(deploy.on_inputs(spec.name, inputs, layers, defined_in), outputs, spec)


def _checked_shapes(shapes: Mapping[str, Sequence[int]], sources: Specs) -> dict[str, Shape]:
    names = [name for source in sources for name in source.top]
    for name, shape in shapes.items():
        if name not in names:
            raise ExportError(f"there is no input '{name}'; the net has {', '.join(names)}")
        if not all(isinstance(n, Integral) and 0 < int(n) < 2**31 for n in shape):
            raise ExportError(f"the sizes of '{name}' must be whole numbers above 0, not {shape}")
    return {name: tuple(map(int, shape)) for name, shape in shapes.items()}


def _checked_outputs(names: Sequence[str], layers: Specs) -> list[str]:
    computed = [name for layer in layers for name in layer.top]
    for name in names:
        if name not in computed:
            raise ExportError(f"no layer computes a blob '{name}'{suggestion(name, computed)}")
    return list(dict.fromkeys(names))


def _needed(layers: Specs, outputs: list[str]) -> Specs:
    wanted, kept = set(outputs), []
    for layer in reversed(layers):
        if wanted.intersection(layer.top):
            kept.append(layer)
            wanted.update(layer.bottom)
    return kept[::-1]


def _is_constant(source: pb.LayerParameter, given: Mapping[str, Shape]) -> bool:
    fixed = all(filler.type == "constant" for filler in source.dummy_data_param.data_filler)
    return source.type == "DummyData" and fixed and given.keys().isdisjoint(source.top)


def _in_any_phase(source: pb.LayerParameter) -> pb.LayerParameter:
    source = pb.copy_of(source)
    for field in ("include", "exclude"):
        source.ClearField(field)
    return source


def _opened(source: pb.LayerParameter, tops: list[str], path: Path | None) -> dict[str, Shape]:
    alone = pb.NetParameter(layer=[_in_any_phase(source)])
    try:
        return {name: blob.shape for name, blob in Net.from_spec(alone, path).blobs.items()}
    except CaffeError as error:
        raise ExportError(
            f"{error}. To export without it, give the shape of {' and '.join(map(repr, tops))}, "
            f"as in --shape {tops[0]}=1,3,224,224"
        ) from None
