"""Plain kernels that run on NumPy or CuPy. Tuned backends override them one by one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference.dropout import DropoutKernels
from pycaffe_lite.backends.reference.lrn import LRNKernels
from pycaffe_lite.backends.reference.lstm import LSTMKernels
from pycaffe_lite.backends.reference.normalization import NormalizationKernels
from pycaffe_lite.backends.reference.pooling import PoolingKernels
from pycaffe_lite.backends.reference.products import ProductKernels
from pycaffe_lite.backends.reference.suppression import SuppressionKernels
from pycaffe_lite.backends.update_step import UpdateStep

if TYPE_CHECKING:
    from pycaffe_lite.backends.operations import Request

Result = TypeVar("Result")


class Backend(
    ProductKernels,
    PoolingKernels,
    NormalizationKernels,
    LRNKernels,
    LSTMKernels,
    DropoutKernels,
    SuppressionKernels,
):
    compiles_passes = False
    """Whether it has `run_plan` and `run_noted`."""

    def run_plan(self, request: "Request") -> Sequence[Callable[[], object]]:
        """Carries the request out, and returns calls that do so again."""
        raise NotImplementedError

    def run_noted(
        self, work: Callable[[], object], workspace: dict[str, Array]
    ) -> Sequence[Callable[[], object]]:
        """Does the work, with that scratch memory, and returns calls that do it again."""
        raise NotImplementedError

    def plain(self, function: Callable[..., Result], *args: Any) -> Result:
        """Calls code that computes on arrays without kernels, so that `run_noted` repeats it."""
        return function(*args)

    def add_rows(self, target: Array, rows: Array, source: Array) -> None:
        """target[rows[k]] += source[k] for each k. Rows may repeat."""
        self.xp.add.at(target, rows, source)

    def sum_of_squares(self, x: Array) -> Array:
        """In float64: the gradients that need clipping are those whose squares overflow."""
        return self.xp.square(x, dtype="float64").sum()

    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        """Does a whole update in one pass, if it can. If not, the solver's plain rules run."""
        return False

    def record(self, work: Callable[[], Any]) -> Callable[[], Any] | None:
        """If it can, notes the kernels that `work` launches, without running them.

        The result launches them, and returns what `work` did, whose arrays are then up to date.
        """
        return None
