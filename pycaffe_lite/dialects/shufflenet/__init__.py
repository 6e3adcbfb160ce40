"""ShuffleNet: farmingyard/ShuffleNet."""

from pycaffe_lite.core import Blobs, NetError, register
from pycaffe_lite.layer_types.shaping import Transposing


@register("ShuffleChannel")
class ShuffleChannel(Transposing):
    """Takes one channel from each `group` in turn: a a a b b b becomes a b a b a b."""

    order = (0, 2, 1, 3)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        batch, channels, size = bottom[0].around(1)
        self.groups = self.spec.shuffle_channel_param.group
        if not self.groups or channels % self.groups:
            raise NetError(f"group {self.groups} must divide the {channels} input channels")
        self.folded = batch, self.groups, channels // self.groups, size
        top[0].reshape(*bottom[0].shape)
