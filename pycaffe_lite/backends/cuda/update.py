"""A parameter's whole update in one kernel."""

from collections.abc import Sequence
from struct import Struct

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching, by_value
from pycaffe_lite.backends.update_step import UpdateStep

_STRUCT = Struct(f"3i{len(UpdateStep._fields) - 3}f")


class CudaUpdate(Launching):
    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        if (settings := step.for_kernel()) is None:
            return False
        first, second, *_ = *history, None
        self.launch("update", w.size, w, grad, first, second, by_value(_STRUCT.pack(*settings)))
        return True
