"""Person search: ShuangLI59/person_search."""

from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import NET_UPGRADES


def widen_regions(net: pb.NetParameter) -> None:
    """Its probe net declares one region of 4 numbers, though its script feeds the usual 5."""
    regions = {name for x in net.layer if x.type == "ROIPooling" for name in x.bottom[1:]}
    for name, shape in zip(net.input, net.input_shape, strict=False):
        if name in regions and shape.dim == [1, 4]:
            shape.dim[1] = 5


NET_UPGRADES.append(widen_regions)
