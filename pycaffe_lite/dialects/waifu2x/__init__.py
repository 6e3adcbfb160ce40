"""waifu2x: lltcggie/caffe."""

from pycaffe_lite.core import Blobs, NetError, register
from pycaffe_lite.layer_types.shaping import Crop


@register("CropCenter")
class CropCenter(Crop):
    """Cuts each axis's `crop_size` off both of its ends."""

    num_bottoms = 1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.margins, shape = list(self.spec.crop_center_param.crop_size), bottom[0].shape
        if len(self.margins) != len(shape):
            raise NetError(f"crop_size {self.margins} needs a value for each axis of input {shape}")
        self.region = tuple(slice(m, n - m) for m, n in zip(self.margins, shape, strict=True))
        sizes = [part.stop - part.start for part in self.region]
        if min(sizes, default=1) < 1:
            raise NetError(f"crop_size {self.margins} leaves nothing of input {shape}")
        top[0].reshape(*sizes)
