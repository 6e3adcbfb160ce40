"""`hole`, which Caffe later took up as `dilation`."""

from collections.abc import Sequence

from pycaffe_lite.core.layer import describe
from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import NET_UPGRADES, V1_UPGRADES, reserve_fields

_FIELDS = ("hole", "hole_h", "hole_w")


def holes_to_dilation(net: pb.NetParameter) -> None:
    for layer in net.layer:
        p = layer.convolution_param
        if not (given := tuple(filter(p.HasField, _FIELDS))):
            continue
        if p.dilation or given not in (_FIELDS[:1], _FIELDS[1:]):
            raise FileError(f"{describe(layer)}: give one of dilation, hole, or hole_h and hole_w")
        for field in given:
            p.dilation.append(getattr(p, field))
            p.ClearField(field)


def refuse_stored_holes(layers: Sequence[pb.LayerParameter]) -> None:
    """In a binary file, `hole` has the number of a flag that Caffe added only after V1."""
    for layer in layers:
        if layer.blobs and layer.convolution_param.force_nd_im2col:
            raise FileError(f"{describe(layer)} has DeepLab's hole, whose size cannot be read")


V1_UPGRADES.append(refuse_stored_holes)
reserve_fields("convolution_param", _FIELDS, "Convolution", "Im2col")
NET_UPGRADES.append(holes_to_dilation)
