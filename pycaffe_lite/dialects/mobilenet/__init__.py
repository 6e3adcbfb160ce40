"""The depthwise convolution of MobileNet's ports, under both of its names."""

from pycaffe_lite.core import Blobs, NetError, register
from pycaffe_lite.layer_types.convolution import Convolution


@register("DepthwiseConvolution")
@register("ConvolutionDepthwise")
class DepthwiseConvolution(Convolution):
    """A Convolution with one group for each channel, and by default one filter for each too."""

    operations = Convolution.operations
    uses_only_ops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.convolution_param
        channels = bottom[0].around(p.axis)[1]
        if p.group not in (1, channels):
            raise NetError(f"group {p.group} must equal the {channels} input channels")
        p.group, p.num_output = channels, p.num_output or channels
        super().setup(bottom, top)
