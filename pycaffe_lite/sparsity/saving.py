"""Writes changed weights, along with those of the layers that only other phases and stages have."""

from collections.abc import Mapping, Sequence

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import WeightsError
from pycaffe_lite.files import StrPath
from pycaffe_lite.net import Net
from pycaffe_lite.schema import binary, hdf5
from pycaffe_lite.schema import messages as pb


def save_all_phases(
    net: Net, path: StrPath, loaded_from: Sequence[StrPath], changed: Mapping[str, list[Array]]
) -> None:
    """A .caffemodel of `net`, but with the arrays in `changed` for those layers."""
    stored = pb.NetParameter(name=net.name)
    for layer in (layer for layer in net.core_layers if layer.blobs):
        blobs = stored.layer.add(name=layer.name, type=layer.type).blobs
        for array in changed.get(layer.name) or [b.values.read_on_host() for b in layer.blobs]:
            binary.encode_array(blobs.add(), array)

    absent = {spec.name: spec.type for spec in net.spec.layer if spec.name not in net.params}
    others: binary.StoredWeights = {}
    for file in loaded_from:
        found = hdf5.read_any_weights(file)
        others |= {name: arrays for name, arrays in found.items() if arrays and name in absent}
    for name, arrays in others.items():
        if arrays.keys() != set(range(len(arrays))):
            raise WeightsError(f"only some blobs of layer '{name}' are stored; load its phase")
        blobs = stored.layer.add(name=name, type=absent[name]).blobs
        for position in range(len(arrays)):
            _encode(blobs.add(), arrays[position])
    binary.write_message(path, stored)


def _encode(blob: pb.BlobProto, array: binary.StoredArray) -> None:
    binary.encode_array(blob, array.values)
    # Only its layer could tell which of the four axes are real.
    if array.padded and array.values.ndim == 4:
        blob.ClearField("shape")
        blob.num, blob.channels, blob.height, blob.width = array.values.shape
