"""A parameter's whole update in one kernel."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching
from pycaffe_lite.backends.update_step import UpdateStep

_STRUCT = np.dtype([(name, "i4" if i < 3 else "f4") for i, name in enumerate(UpdateStep._fields)])


class CudaUpdate(Launching):
    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        if (settings := step.for_kernel()) is None:
            return False
        first, second, *_ = *history, None
        self.launch("update", w.size, w, grad, first, second, np.array([settings], _STRUCT))
        return True
