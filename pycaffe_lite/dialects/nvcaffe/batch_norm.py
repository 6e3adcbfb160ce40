"""BatchNorm with a scale and a shift of its own."""

from pycaffe_lite.core import Blobs, fields_given, register
from pycaffe_lite.layer_types.scaled_batch_norm import ScaledBatchNorm
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import NET_UPGRADES

_MIN_EPS = 1e-5


def _evidence(spec: pb.LayerParameter) -> str:
    p = spec.batch_norm_param
    return "scale_bias" if p.scale_bias else fields_given(p, "scale_filler", "bias_filler")


@register("BatchNorm", evidence=_evidence, needs_evidence=True)
class BatchNorm(ScaledBatchNorm):
    """The blobs are mean, variance, an unused number, scale and shift."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.batch_norm_param, (bottom[0].around(1)[1],)
        ones = pb.FillerParameter(value=1)
        self.averages = self.add_param(shape), self.add_param(shape)
        self.add_param((1,), ones)
        self.scale = self.add_param(shape, p.scale_filler if p.HasField("scale_filler") else ones)
        self.shift = self.add_param(shape, p.bias_filler)
        self.momentum = p.moving_average_fraction
        self.freeze(range(3))
        learns = self.phase == pb.TRAIN and not p.use_global_stats
        self.normalize_with(bottom, batch_statistics=learns, eps=max(p.eps, _MIN_EPS))


def restore_type(net: pb.NetParameter) -> None:
    """pycaffe-lite 0.1 wrote this layer under a type of its own making."""
    for layer in net.layer:
        if layer.type == "BatchNormScale":
            layer.type, layer.batch_norm_param.scale_bias = "BatchNorm", True


NET_UPGRADES.append(restore_type)
