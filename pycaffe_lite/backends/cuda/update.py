"""A parameter's whole update in one kernel."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching
from pycaffe_lite.backends.update_step import RULE_NAMES, UpdateStep

_STRUCT = np.dtype([(name, "i4" if i < 3 else "f4") for i, name in enumerate(UpdateStep._fields)])


class CudaUpdate(Launching):
    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        first, second, *_ = *history, None
        settings = np.array([(RULE_NAMES.index(step.rule), *step[1:])], _STRUCT)
        self.launch("update", w.size, w, grad, first, second, settings)
        return True
