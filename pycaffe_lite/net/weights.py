"""Loading, sharing and saving a net's weights. Layers are matched by name."""

from collections.abc import Sequence
from dataclasses import dataclass

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.errors import WeightsError
from pycaffe_lite.files import StrPath
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array, read_weights, write_message


@dataclass(frozen=True)
class LoadReport:
    """The names of the layers with weights, by what loading did with them."""

    copied: list[str]
    unloaded: list[str]
    """In the net but not in the file: they keep their values."""
    ignored: list[str]
    """In the file but not in the net."""


def load_weights(layers: Sequence[Layer], path: StrPath, *, complete: bool = False) -> LoadReport:
    """Changes nothing unless all that matches fits. With `complete`, every layer must match."""
    stored = read_weights(path)
    if not stored:
        raise WeightsError(f"{path} holds no layers: it is empty, or not a caffemodel")
    sources = {name: arrays for name, arrays in stored if arrays}
    targets = {layer.name: layer for layer in layers if layer.blobs}
    copied = [name for name in targets if name in sources]
    for name in copied:
        blobs, arrays = targets[name].blobs, sources[name]
        if len(arrays) != len(blobs) or not all(
            array.fits(blob.shape) for array, blob in zip(arrays, blobs, strict=True)
        ):
            raise _mismatch(targets[name], [array.values.shape for array in arrays], str(path))

    loaded = {id(blob.values.storage) for name in copied for blob in targets[name].blobs}
    unloaded = [
        name
        for name, layer in targets.items()
        if any(id(blob.values.storage) not in loaded for blob in layer.blobs)
    ]
    if unloaded and (complete or not copied):
        raise WeightsError(
            f"{path} has no weights for {_listed(unloaded)}; "
            f"it has them for {_listed(list(sources))}"
        )
    for name in copied:
        for blob, array in zip(targets[name].blobs, sources[name], strict=True):
            blob.values.assign(array.values)
    return LoadReport(copied, unloaded, [name for name in sources if name not in targets])


def share_weights(layers: Sequence[Layer], owners: Sequence[Layer]) -> None:
    sources = {layer.name: layer for layer in owners if layer.blobs}
    replacements = {}
    for layer in layers:
        if layer.blobs and (source := sources.get(layer.name)):
            shapes = [blob.shape for blob in source.blobs]
            if shapes != [blob.shape for blob in layer.blobs]:
                raise _mismatch(layer, shapes, "the net that it shares with")
            for blob, original in zip(layer.blobs, source.blobs, strict=True):
                replacements[blob.values.storage] = original.values
    # Going by storage takes along the layers that share a blob with a matched one.
    for blob in (blob for layer in layers for blob in layer.blobs):
        if blob.values.storage in replacements:
            blob.values.share(replacements[blob.values.storage])


def save_weights(name: str, layers: Sequence[Layer], path: StrPath, *, diffs: bool = False) -> None:
    net = pb.NetParameter(name=name)
    for layer in layers:
        net.layer.append(layer.spec)
        stored = net.layer[-1].blobs
        del stored[:]
        for blob in layer.blobs:
            diff = blob.grads.read_on_host() if diffs else None
            encode_array(stored.add(), blob.values.read_on_host(), diff)
    write_message(path, net)


def _mismatch(layer: Layer, shapes: list[Shape], source: str) -> WeightsError:
    own = ", ".join(str(blob.shape) for blob in layer.blobs)
    return WeightsError(
        f"{layer} has blobs of shape {own}, but {source} has {', '.join(map(str, shapes))}; "
        "rename the layer to train it afresh"
    )


def _listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more if names else "no layer"
