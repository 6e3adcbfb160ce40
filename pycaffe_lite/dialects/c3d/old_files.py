"""The nets, weights and means of version 1.0, which parted from Caffe in 2014."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.core.layer import describe
from pycaffe_lite.errors import FileError
from pycaffe_lite.limits import check_shape
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import as_floats
from pycaffe_lite.schema.upgrade import V1_UPGRADES, VOLUME_BLOBS, VOLUME_TYPES, reserve_fields

_BLOCKS = {
    "Convolution3D": ("convolution_param", "convolution3d_param"),
    "Pooling3D": ("pooling_param", "pooling3d_param"),
}
# A binary file has types as numbers. From 30 on, Caffe gave the fork's to other layers.
_MISREAD_TYPES = {
    "ArgMax": "Convolution3D",
    "Threshold": "Pooling3D",
    "DummyData": "VolumeData",
    "Slice": "VideoData",
    "MVN": "Deconvolution3D",
    "AbsVal": "VideoSegmentationData",
    "Silence": "VoxelSoftmax",
    "ContrastiveLoss": "VoxelSoftmaxLoss",
    "Exp": "VideoWithVoxelTruthData",
    "Deconvolution": "VoxelCustomLoss",
}


def _is_volume(blob: pb.BlobProto) -> bool:
    """The fork's values lie where Caffe keeps gradients, and its width where Caffe's values do."""
    return bool(blob.HasField("width") and blob.diff and not blob.data)


def read_volume(blob: pb.BlobProto) -> NDArray[np.float32] | None:
    if not _is_volume(blob):
        return None
    own = pb.VolumeBlob.FromString(blob.SerializeToString())
    if not own.HasField("width"):
        return None
    shape = own.num, own.channels, own.length or 1, own.height, own.width
    check_shape(shape, FileError)
    if len(own.data) != prod(shape):
        raise FileError(f"a blob of shape {shape} holds {len(own.data)} values")
    return as_floats(own.data).reshape(shape)


def move_settings(layers: Sequence[pb.LayerParameter]) -> None:
    """From Caffe's blocks, by name, to those of version 1.1."""
    for layer in (layer for layer in layers if layer.type in _BLOCKS):
        old, new = (getattr(layer, name) for name in _BLOCKS[layer.type])
        for field, value in old.ListFields():
            values = value if isinstance(value, Sequence) else [value]
            if not hasattr(new, field.name) or len(values) > 1:
                raise FileError(f"{describe(layer)} takes no such {field.name}")
            new.MergeFrom(type(new)(**{field.name: values[0]}))
        layer.ClearField(_BLOCKS[layer.type][0])


def renumber(layers: Sequence[pb.LayerParameter]) -> None:
    """Mends the definition in a weights file, which was parsed with Caffe's numbers."""
    if not any(_is_volume(blob) for layer in layers for blob in layer.blobs):
        return
    for layer in layers:
        layer.type = _MISREAD_TYPES.get(layer.type, layer.type)
        if layer.type in _BLOCKS:
            old, new = _BLOCKS[layer.type]
            getattr(layer, new).MergeFromString(getattr(layer, old).SerializeToString())
            layer.ClearField(old)
        elif layer.type in ("Convolution", "Im2col"):
            raise FileError(f"{describe(layer)}: C3D 1.0 numbers its settings differently")


VOLUME_BLOBS.append(read_volume)
V1_UPGRADES.extend([move_settings, renumber])
VOLUME_TYPES.update([*_BLOCKS, *map(str.upper, _BLOCKS)])
_TEMPORAL = ["kernel_depth", "temporal_stride", "temporal_pad", "filter_group"]
reserve_fields("convolution_param", _TEMPORAL, "CONVOLUTION3D")
reserve_fields("pooling_param", _TEMPORAL, "POOLING3D")
