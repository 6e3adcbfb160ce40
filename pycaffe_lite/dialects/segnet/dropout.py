"""The Dropout of Bayesian SegNet and Bayesian PoseNet."""

from pycaffe_lite.core import register
from pycaffe_lite.layer_types import activations
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    return "sample_weights_test" if spec.dropout_param.sample_weights_test else ""


@register("Dropout", evidence=_evidence, needs_evidence=True)
class Dropout(activations.Dropout):
    """With `sample_weights_test` it drops in TEST too, so that passes sample from the model.

    An export leaves it out, like any Dropout, and so gives the prediction of the mean weights.
    """

    @property
    def drops(self) -> bool:
        return super().drops or self.spec.dropout_param.sample_weights_test

    def recalibration_spec(self) -> pb.LayerParameter:
        spec = super().recalibration_spec()
        spec.dropout_param.ClearField("sample_weights_test")
        return spec
