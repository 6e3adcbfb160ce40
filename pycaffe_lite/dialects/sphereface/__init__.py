"""SphereFace: wy1iu/sphereface."""

from pycaffe_lite.core import Array, register
from pycaffe_lite.layer_types.margins import Angles, AngularMargin, UnitRows


@register("MarginInnerProduct")
class MarginInnerProduct(AngularMargin, UnitRows):
    """An angular margin on weights of unit length.

    As in the fork, whose rates are tuned to it, the gradients are not the true ones. W's ignores
    the margin, and the two coefficients of x's are scaled to length 1.
    """

    settings_field = "margin_inner_product_param"

    def input_grad(self, a: Angles) -> Array:
        of_w, of_x = a.slope, (a.psi - a.cosine * a.slope) / a.x_length
        return (of_w * a.w + of_x * a.x) / self.xp.hypot(of_w, of_x)
