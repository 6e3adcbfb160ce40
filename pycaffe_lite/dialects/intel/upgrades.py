"""Settings of layers that this fork merges, written out for the separate layers."""

from itertools import pairwise

from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import NET_UPGRADES


def hand_fillers_to_scale(net: pb.NetParameter) -> None:
    """A BatchNorm there swallows the Scale after it, and fills that one's blobs."""
    for layer, following in pairwise(net.layer):
        p = layer.batch_norm_param
        if p.HasField("filler") and following.HasField("scale_param"):
            for name in filter(p.HasField, ("filler", "bias_filler")):
                getattr(following.scale_param, name).CopyFrom(getattr(p, name))
                p.ClearField(name)


def unfuse_concats(net: pb.NetParameter) -> None:
    """Under `per_fla_fuse`, a Concat first puts each bottom's channels last, and flattens it."""
    fused = [i for i, layer in enumerate(net.layer) if layer.concat_param.per_fla_fuse]
    for position in reversed(fused):
        concat = net.layer[position]
        concat.concat_param.ClearField("per_fla_fuse")
        rules = {"include": concat.include, "exclude": concat.exclude}
        for index, source in enumerate(concat.bottom if concat.concat_param.axis == 1 else ()):
            moved, flat = f"{concat.name}_{index}_perm", f"{concat.name}_{index}_flat"
            steps = ("Flatten", moved, flat), ("Permute", source, moved)
            for kind, bottom, top in steps:
                step = pb.LayerParameter(name=top, type=kind, bottom=[bottom], top=[top], **rules)
                net.layer.insert(position, step)
            net.layer[position].permute_param.order.extend([0, 2, 3, 1])
            concat.bottom[index] = flat


NET_UPGRADES.extend([hand_fillers_to_scale, unfuse_concats])
