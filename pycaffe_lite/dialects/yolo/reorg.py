"""YOLOv2's way to bring a fine grid down to a coarse one."""

from pycaffe_lite.core import Blobs, NetError, Role, register
from pycaffe_lite.layer_types.shaping import Transposing


@register("Reorg")
class Reorg(Transposing):
    """Darknet's shuffle of (C, H, W) into (C · s², H / s, W / s), for a `stride` of s.

    It reads the bottom as (C / s², H · s, W · s), and moves each place in a block of s by s to
    channels of its own. So it is no plain space-to-depth, and trained weights depend on that.
    `reverse` is a plain depth-to-space, to (C / s², H · s, W · s).
    """

    roles = Role.ROUTING

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.stride, self.reverses = self.spec.reorg_param.stride, self.spec.reorg_param.reverse
        if not self.stride:
            raise NetError("reorg_param needs a stride above 0")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        s, shape = self.stride, bottom[0].shape
        if len(shape) != 4 or shape[1] % s**2:
            raise NetError(f"input {shape} must have four axes, and a multiple of {s**2} channels")
        n, c, h, w = shape
        if self.reverses:
            self.folded, self.order = (n, s, s, c // s**2, h, w), (0, 3, 4, 1, 5, 2)
            top[0].reshape(n, c // s**2, h * s, w * s)
        elif h % s or w % s:
            raise NetError(f"stride {s} must divide the height and width of input {shape}")
        else:
            self.folded, self.order = (n, c // s**2, h, s, w, s), (0, 3, 5, 1, 2, 4)
            top[0].reshape(n, c * s**2, h // s, w // s)
