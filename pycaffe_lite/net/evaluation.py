"""Reading a net's outputs, and scoring them over batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.core.metrics import Metric, Remark, metric_for
from pycaffe_lite.errors import NetError
from pycaffe_lite.net.net import Net
from pycaffe_lite.schema import messages as pb

Scores = dict[str, float | NDArray[np.float64]]
"""By output: a number, or an array if the output has several."""


@dataclass(frozen=True)
class Output:
    name: str
    values: NDArray[np.float64]
    """Flattened."""
    loss_weight: float
    remarks: Sequence[Remark] = ()


def read_outputs(net: Net) -> list[Output]:
    arrays = {name: net.blobs[name].values.read_on_host() for name in net.outputs}
    weights = net.blob_loss_weights
    return [Output(name, x.astype(np.float64).ravel(), weights[name]) for name, x in arrays.items()]


class Evaluation:
    """The mean loss and outputs of a net over the batches run so far. Batches weigh the same.

    An output that a Metric takes gets that score in place of its mean. `settings` steer those.
    """

    def __init__(self, net: Net, settings: pb.SolverParameter | None = None) -> None:
        self.net = net
        self.batches = 0
        self._loss = 0.0
        self._settings = settings or pb.SolverParameter()
        self._totals: list[Output] = []
        self._metrics: dict[str, Metric] = {}

    def run_batch(self) -> list[Output]:
        """Returns this batch's own values of the outputs that are averaged."""
        self._loss += self.net.run_forward()
        outputs = read_outputs(self.net)
        if self.batches:
            self._totals = list(map(self._added, self._totals, outputs))
        else:
            self._totals, self._metrics = outputs, self._choose_metrics()
        for output in outputs:
            if metric := self._metrics.get(output.name):
                metric.add(output.values)
        self.batches += 1
        return [output for output in outputs if output.name not in self._metrics]

    @property
    def loss(self) -> float:
        return self._loss / max(1, self.batches)

    @property
    def outputs(self) -> list[Output]:
        return list(map(self._scored, self._totals))

    def _choose_metrics(self) -> dict[str, Metric]:
        makers = {name: layer for layer in self.net.core_layers for name in layer.spec.top}
        return {
            name: metric
            for name in makers.keys() & self.net.outputs
            if (metric := metric_for(makers[name], self.net.blobs[name].shape, self._settings))
        }

    def _added(self, total: Output, output: Output) -> Output:
        if total.name in self._metrics:
            return total
        if total.values.shape != output.values.shape:
            raise NetError(f"output '{total.name}' changes size between batches, so it has no mean")
        return replace(total, values=total.values + output.values)

    def _scored(self, total: Output) -> Output:
        if metric := self._metrics.get(total.name):
            score, remarks = metric.result()
            return replace(total, values=np.array([score]), remarks=remarks)
        return replace(total, values=total.values / self.batches)


def scores_of(outputs: Sequence[Output]) -> Scores:
    return {x.name: x.values.item() if x.values.size == 1 else x.values for x in outputs}
