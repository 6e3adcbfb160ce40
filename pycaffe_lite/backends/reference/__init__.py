"""Plain kernels that run on NumPy or CuPy. Tuned backends override them one by one."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference.channels import ChannelKernels
from pycaffe_lite.backends.reference.dropout import DropoutKernels
from pycaffe_lite.backends.reference.lrn import LRNKernels
from pycaffe_lite.backends.reference.pooling import PoolingKernels
from pycaffe_lite.backends.reference.products import ProductKernels
from pycaffe_lite.backends.reference.rows import RowKernels
from pycaffe_lite.backends.update_step import UpdateStep


class Backend(
    ProductKernels, PoolingKernels, ChannelKernels, LRNKernels, DropoutKernels, RowKernels
):
    def relu(self, x: Array, y: Array, slope: float) -> None:
        y[...] = self.xp.maximum(x, 0) + slope * self.xp.minimum(x, 0)

    def relu_grad(self, x: Array, dy: Array, dx: Array, slope: float) -> None:
        dx[...] = self.xp.where(x > 0, dy, slope * dy)

    def weighted_sum(self, terms: Sequence[Array], weights: Sequence[float], y: Array) -> None:
        """y = Σ weight · term. y may be the first term."""
        total = terms[0]
        if weights[0] != 1 or len(terms) == 1:
            total = self.xp.multiply(total, weights[0], out=y)
        for term, weight in zip(terms[1:], weights[1:], strict=True):
            total = self.xp.add(total, term if weight == 1 else weight * term, out=y)

    def sum_of_squares(self, x: Array) -> Array:
        """In float64: the gradients that need clipping are those whose squares overflow."""
        return self.xp.square(x, dtype="float64").sum()

    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        """Does a whole update in one pass, if it can. If not, the solver's plain rules run."""
        return False
