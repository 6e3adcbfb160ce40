"""Loading, sharing and saving a net's weights. Layers are matched by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from pycaffe_lite.core import Blob, Layer, Role, Shape
from pycaffe_lite.core.registry import meanings_of
from pycaffe_lite.errors import CaffeError, WeightsError
from pycaffe_lite.files import StrPath
from pycaffe_lite.net.node import Node
from pycaffe_lite.schema import binary, hdf5
from pycaffe_lite.schema import messages as pb


@dataclass(frozen=True)
class LoadReport:
    """The names of the layers with weights, by what loading did with them."""

    copied: list[str]
    unloaded: list[str]
    """In the net but not in the file: they keep their values."""
    ignored: list[str]
    """In the file but not in the net."""


class LoadingGaps:
    """Tracks the layers that no weights file had, so that an export can refuse to use them."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._never_loaded = {layer.name: layer for layer in layers if layer.blobs}
        self._checksums: dict[str, list[int]] = {}

    def note(self, report: LoadReport) -> None:
        for name in self._never_loaded.keys() - report.unloaded:
            del self._never_loaded[name]
        for name, layer in self._never_loaded.items():
            self._checksums.setdefault(name, _checksums(layer))

    def was_loaded(self, name: str) -> bool:
        return name not in self._never_loaded

    def names(self) -> list[str]:
        """Those that were left out of a load, and have not been trained or edited since."""
        noted = (layer for name, layer in self._never_loaded.items() if name in self._checksums)
        return [layer.name for layer in noted if self._checksums[layer.name] == _checksums(layer)]


def _checksums(layer: Layer) -> list[int]:
    return [crc32(blob.values.read_on_host()) for blob in layer.blobs]


def load_weights(
    layers: Sequence[Layer],
    paths: Sequence[StrPath],
    *,
    complete: bool = False,
    skip_misfits: bool = False,
) -> LoadReport:
    """Changes nothing unless all that matches fits. With `complete`, every layer must match.

    Where several files have a layer, the last one's weights stand.
    """
    targets = {layer.name: layer for layer in layers if layer.blobs}
    stored = [
        item for path in paths for item in _fitting_weights(targets, path, skip_misfits).items()
    ]
    sources = dict(stored)
    _refuse_other_meanings(layers, sources)
    copied = [name for name in targets if name in sources]
    pairs = [
        (targets[name].blobs[position], array)
        for name, arrays in stored
        if name in targets
        for position, array in arrays.items()
    ]
    loaded = {blob.values.storage for blob, _ in pairs}
    unloaded = [
        name
        for name, layer in targets.items()
        if any(blob.values.storage not in loaded for blob in layer.blobs)
    ]
    if unloaded and (complete or not copied):
        raise WeightsError(
            f"{','.join(map(str, paths))} has no weights for {_listed(unloaded)}; "
            f"it has them for {_listed(list(sources))}"
        )
    for blob, array in pairs:
        blob.values.assign(array.values)
    return LoadReport(copied, unloaded, [name for name in sources if name not in targets])


def _refuse_other_meanings(layers: Sequence[Layer], stored: binary.StoredWeights) -> None:
    """A layer without blobs would drop the ones that show it to be another fork's."""
    for layer in (x for x in layers if x.name in stored and not x.blobs):
        shapes = [array.values.shape for array in stored[layer.name].values()]
        for fork, meaning in meanings_of(layer.type).items():
            if meaning.stores and meaning.stores(shapes):
                raise WeightsError(
                    f"{layer} has no blobs, but the weights have those of {fork}'s {layer.type}; "
                    f"give --fork {fork} (in Python, fork=), or rename the layer"
                )


def _fitting_weights(
    targets: dict[str, Layer], path: StrPath, skip_misfits: bool
) -> binary.StoredWeights:
    stored = hdf5.read_any_weights(path)
    if not stored:
        raise WeightsError(f"{path} holds no layers: it is empty, or not a caffemodel")
    users = Counter(blob.values.storage for layer in targets.values() for blob in layer.blobs)
    arranged = dict(stored)
    for name, layer in targets.items():
        if not stored.get(name):
            continue
        arranged[name] = arrays = layer.own_arrays(stored)
        if skip_misfits:
            sizes = dict(enumerate(blob.count for blob in layer.blobs))
            arranged[name] = {i: x for i, x in arrays.items() if x.values.size == sizes.get(i)}
        # A shared blob may be stored under another of its layers.
        elif not arrays.keys() <= set(range(len(layer.blobs))) or not all(
            arrays[i].fits(blob.shape) if i in arrays else users[blob.values.storage] > 1
            for i, blob in enumerate(layer.blobs)
        ):
            raise _mismatch(layer, [array.values.shape for array in arrays.values()], str(path))
    return {name: arrays for name, arrays in arranged.items() if arrays}


def share_weights(layers: Sequence[Layer], owners: Sequence[Layer]) -> None:
    sources = {layer.name: layer for layer in owners if layer.blobs}
    matched: dict[Blob, Blob] = {}
    for layer in layers:
        if layer.blobs and (source := sources.get(layer.name)):
            shapes = [blob.shape for blob in source.blobs]
            if shapes != [blob.shape for blob in layer.blobs]:
                raise _mismatch(layer, shapes, "the net that it shares with")
            matched.update(zip(layer.blobs, source.blobs, strict=True))
    # A layer that shares a blob with a matched layer must get the new weights too.
    by_storage = {blob.values.storage: original for blob, original in matched.items()}
    for blob in (blob for layer in layers for blob in layer.blobs):
        if original := matched.get(blob) or by_storage.get(blob.values.storage):
            blob.values.share(original.values)


def borrow_weights(nodes: Sequence[Node], owners: Sequence[Node], error: type[CaffeError]) -> None:
    """Lets a working copy of a net use the original's weights, with no risk of changing them."""
    sources = {node.layer.name: node for node in owners if node.layer.blobs}
    for layer in (node.layer for node in nodes if node.layer.blobs):
        originals = sources[layer.name].params()
        needed, held = ([blob.shape for blob in each] for each in (layer.blobs, originals))
        if needed != held:
            raise error(
                f"with these input shapes, {layer} needs weights of shapes {needed}, "
                f"but it has {held}"
            )
        changing = layer.blobs if Role.USER_CODE in layer.roles else layer.statistics
        for own, original in zip(layer.blobs, originals, strict=True):
            if any(own.values is blob.values for blob in changing):
                own.values.copy(original.values)
            else:
                own.values.share(original.values)


def not_finite(layers: Sequence[Layer]) -> Layer | None:
    """The first layer that has a NaN or an infinity among its weights."""
    blobs = ((layer, blob) for layer in layers for blob in layer.blobs)
    return next((x for x, blob in blobs if not np.isfinite(blob.values.read_on_host()).all()), None)


def save_weights(
    name: str, layers: Sequence[Layer], path: StrPath, *, diffs: bool = False, pair: int = 0
) -> None:
    net = pb.NetParameter(name=name)
    for layer in layers:
        net.layer.append(layer.spec)
        stored = net.layer[-1].blobs
        del stored[:]
        for blob in layer.blobs:
            diff = blob.grads.read_on_host() if diffs else None
            binary.encode_array(stored.add(), blob.values.read_on_host(), diff)
    binary.write_message(path, net, pair)


def save_hdf5_weights(
    layers: Sequence[Layer], path: StrPath, *, diffs: bool = False, pair: int = 0
) -> None:
    data = [(x.name, [blob.values.read_on_host() for blob in x.blobs]) for x in layers]
    sections = {"data": data}
    if diffs:
        sections["diff"] = [(x.name, [b.grads.read_on_host() for b in x.blobs]) for x in layers]
    hdf5.write_weights(path, sections, pair)


def _mismatch(layer: Layer, shapes: list[Shape], source: str) -> WeightsError:
    own = ", ".join(str(blob.shape) for blob in layer.blobs)
    return WeightsError(
        f"{layer} has blobs of shape {own}, but {source} has {', '.join(map(str, shapes))}; "
        "rename the layer to train it afresh"
    )


def _listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more if names else "no layer"
