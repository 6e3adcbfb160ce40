"""A parameter's whole update in one kernel."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching
from pycaffe_lite.backends.update_step import RULE_NAMES, UpdateStep


class CudaUpdate(Launching):
    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        first, second, *_ = *history, None
        self.launch(
            "update", w.size, w, grad, first, second, RULE_NAMES.index(step.rule), *step[1:]
        )
        return True
