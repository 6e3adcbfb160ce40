"""The large-margin softmax: wy1iu/LargeMargin_Softmax_Loss."""

from pycaffe_lite.core import Array, register
from pycaffe_lite.layer_types.margins import Angles, AngularMargin


@register("LargeMarginInnerProduct")
class LargeMarginInnerProduct(AngularMargin):
    """An angular margin on weights of any length, with its true gradients."""

    settings_field = "largemargin_inner_product_param"

    def input_grad(self, a: Angles) -> Array:
        return a.slope * a.w + (a.psi - a.cosine * a.slope) * a.w_length / a.x_length * a.x

    def correct_weight_grad(self, a: Angles, share: Array) -> None:
        swapped = a._replace(x=a.w, w=a.x, x_length=a.w_length, w_length=a.x_length)
        correction = share * (self.input_grad(swapped) - a.x)
        self.ops.add_rows(self.weight.grads.update(), self.own_places()[1], correction)
