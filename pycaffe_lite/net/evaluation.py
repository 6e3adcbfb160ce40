"""Reading a net's outputs, and averaging them over batches."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.errors import NetError
from pycaffe_lite.net.net import Net


@dataclass(frozen=True)
class Output:
    name: str
    values: NDArray[np.float64]
    """Flattened."""
    loss_weight: float


def read_outputs(net: Net) -> list[Output]:
    arrays = {name: net.blobs[name].values.read_on_host() for name in net.outputs}
    weights = net.blob_loss_weights
    return [Output(name, x.astype(np.float64).ravel(), weights[name]) for name, x in arrays.items()]


class Evaluation:
    """The mean loss and outputs of a net over the batches run so far. Batches weigh the same."""

    def __init__(self, net: Net) -> None:
        self.net = net
        self.batches = 0
        self._loss = 0.0
        self._totals: list[Output] = []

    def run_batch(self) -> list[Output]:
        """Returns this batch's own outputs."""
        self._loss += self.net.run_forward()
        outputs = read_outputs(self.net)
        self._totals = list(map(_added, self._totals, outputs)) if self.batches else outputs
        self.batches += 1
        return outputs

    @property
    def loss(self) -> float:
        return self._loss / max(1, self.batches)

    @property
    def outputs(self) -> list[Output]:
        return [replace(total, values=total.values / self.batches) for total in self._totals]


def _added(total: Output, output: Output) -> Output:
    if total.values.shape != output.values.shape:
        raise NetError(f"output '{total.name}' changes size between batches, so it has no mean")
    return replace(total, values=total.values + output.values)
