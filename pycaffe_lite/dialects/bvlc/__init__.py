"""BVLC/caffe, as its older versions spelled it. Today's layers are in `layer_types`."""

from pycaffe_lite.dialects.bvlc.old_layers import upgraded_layers
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import NET_UPGRADES, V1_UPGRADES


def upgrade_layers(net: pb.NetParameter) -> None:
    layers = list(upgraded_layers(net.layers))
    for finish in V1_UPGRADES:
        finish(layers)
    net.layer.extend(layers)
    net.ClearField("layers")
    for layer in net.layer:
        # Old nets list BatchNorm's three statistics as if they were learned.
        if layer.type == "BatchNorm" and len(layer.param) == 3:
            for param in layer.param:
                param.lr_mult = param.decay_mult = 0


NET_UPGRADES.insert(0, upgrade_layers)  # The others look only at `layer`.
