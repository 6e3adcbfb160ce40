"""Bases of the forks' classifiers for faces: weights of unit length, and margins."""

from collections.abc import Callable
from math import cos, pi
from typing import NamedTuple

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, Layer, NetError, Role
from pycaffe_lite.layer_types.dense import InnerProduct
from pycaffe_lite.layer_types.labels import Labels
from pycaffe_lite.schema import messages as pb

_NEARLY_ONE = 1e-5
_SHORTEST = 1e-12


class UnitRows(InnerProduct):
    """Scales each row of W to length 1. W's gradient ignores that.

    In TRAIN the stored weights are scaled. A row that has that length already is left as it is,
    so a pass that is repeated, after a failure or a resume, changes no bit.
    """

    roles = Role.LINEAR  # Not MIXES_CHANNELS: cutting an input would change the rows' lengths.
    eps = _SHORTEST**2

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self.phase == pb.TRAIN:
            w = self.weight.values.update()
            w /= self._lengths(w)
        super().forward(bottom, top)

    def matrix(self) -> Array:
        w = self.weight.values.read()
        return w if self.phase == pb.TRAIN else w / self._lengths(w)

    def _lengths(self, w: Array) -> Array:
        squares = (w * w).sum(1, keepdims=True)
        return self.xp.sqrt(self.xp.where(abs(squares - 1) < _NEARLY_ONE, 1, squares + self.eps))


class Margin(Layer):
    """Makes each sample's own class harder to win, by an amount that follows its count of passes.

    The second bottom holds the labels, and an optional second top reports the amount. Inference
    has neither, and gives the plain scores.
    """

    num_bottoms = num_tops = ONE_OR_TWO
    differentiable_bottoms = (0,)
    needs_host = checks_bottoms = True
    labels: Labels | None = None

    def start_counting(self, iteration: int) -> None:
        if iteration < 0:
            raise NetError(f"iteration must be at least 0, not {iteration}")
        self.iteration = iteration

    def reshape_margin(self, bottom: Blobs, top: Blobs, axis: int | None) -> None:
        """Follows the shaping of the first top, which has the classes on `axis`."""
        if len(bottom) == 1 and self.phase == pb.TRAIN:
            raise NetError("in TRAIN it needs the labels as a second bottom")
        self.labels = Labels([top[0], bottom[1]], axis) if len(bottom) > 1 else None
        for report in top[1:]:
            report.reshape(1)

    def own_places(self) -> tuple[Array, Array]:
        """The row and the column of each sample's score for its own class."""
        assert self.labels
        return self.xp.arange(self.labels.outer), self.labels.read(self.xp)[0].reshape(-1)

    def check_values(self) -> None:
        if self.labels:
            self.labels.check()

    def inference_spec(self, freeze_statistics: bool) -> pb.LayerParameter:
        spec = super().inference_spec(freeze_statistics)
        del spec.bottom[1:], spec.top[1:]
        return spec

    def save_progress(self) -> pb.LayerProgress:
        return pb.LayerProgress(position=self.iteration)

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        self.iteration = progress.position


class Angles(NamedTuple):
    """Each sample x, the row w of its own class, and the angle θ between them. All have 2 axes."""

    x: Array
    w: Array
    x_length: Array
    w_length: Array
    cosine: Array
    psi: Array
    slope: Array
    """The derivative of ψ with respect to cos θ."""


_MULTIPLE_ANGLES: dict[int, Callable[[Array], tuple[Array, Array]]] = {
    2: lambda c: (2 * c * c - 1, 4 * c),
    3: lambda c: ((4 * c * c - 3) * c, 12 * c * c - 3),
    4: lambda c: (8 * c * c * (c * c - 1) + 1, (32 * c * c - 16) * c),
}
"""By m: cos mθ and its derivative, from c = cos θ."""


class AngularMargin(Margin, InnerProduct):
    """y = x Wᵀ, but a sample's own class gets |x| |w| (λ cos θ + ψ) / (1 + λ).

    ψ = (−1)ᵏ cos mθ − 2k, for θ from kπ / m to (k + 1)π / m, and `type` gives m.
    λ = max(lambda_min, base / (1 + gamma · iteration)^power), where the first pass is iteration 1.
    """

    roles = Role.LINEAR

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = getattr(self.spec, self.settings_field)
        if not min(p.base, p.gamma, p.lambda_min) >= 0:
            raise NetError("base, gamma and lambda_min must be at least 0")
        self.add_weight(bottom, transpose=False)
        self.bias, self.multiple = None, p.type + 1
        self.start_counting(p.iteration)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.reshape_margin(bottom, top, axis=-1)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        super().forward(bottom, top)
        self.iteration += 1
        for report in top[1:]:
            report.values.write().fill(self._lambda())
        if self.labels and self.multiple > 1:
            a, y = self._angles(bottom), top[0].values.update(-1, self.fan_out)
            change = a.x_length * a.w_length * (a.psi - a.cosine) / (1 + self._lambda())
            y[self.own_places()] += change[:, 0]

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        """Corrects the plain product's gradients for the samples' own classes."""
        super().backward(top, propagate_down, bottom)
        if self.labels and self.multiple > 1:
            a, dy = self._angles(bottom), top[0].grads.read(-1, self.fan_out)
            share = dy[self.own_places()][:, None] / (1 + self._lambda())
            if propagate_down[0]:
                bottom[0].grads.update(-1, self.fan_in)[...] += share * (self.input_grad(a) - a.w)
            if self.weight.needs_grad:
                self.correct_weight_grad(a, share)

    def input_grad(self, a: Angles) -> Array:
        """The gradient of |x| |w| ψ with respect to x."""
        raise NotImplementedError

    def correct_weight_grad(self, a: Angles, share: Array) -> None:
        """`share` is the gradient that reaches each sample's |x| |w| (ψ − cos θ)."""

    def _lambda(self) -> float:
        p = getattr(self.spec, self.settings_field)
        return float(max(p.lambda_min, p.base * (1 + p.gamma * self.iteration) ** -p.power))

    def _angles(self, bottom: Blobs) -> Angles:
        xp, m = self.xp, self.multiple
        x, w = bottom[0].values.read(-1, self.fan_in), self.matrix()[self.own_places()[1]]
        x_length, w_length = (
            xp.maximum(xp.sqrt((v * v).sum(1, keepdims=True)), _SHORTEST) for v in (x, w)
        )
        cosine = (x * w).sum(1, keepdims=True) / (x_length * w_length)
        k: Array = sum((cosine < cos(j * pi / m)).astype(x.dtype) for j in range(1, m))
        sign, (curve, slope) = 1 - 2 * (k % 2), _MULTIPLE_ANGLES[m](cosine)
        return Angles(x, w, x_length, w_length, cosine, sign * curve - 2 * k, sign * slope)
