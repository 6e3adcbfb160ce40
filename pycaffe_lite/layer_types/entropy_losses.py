"""Losses that are cross-entropies. Z is what `loss_param` normalises by, and N the batch size."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.reference.elements import logistic
from pycaffe_lite.core import ONE_OR_TWO, Array, Blob, Blobs, NetError, register
from pycaffe_lite.files import locate
from pycaffe_lite.layer_types.labels import Labelled, Labels, not_ignored
from pycaffe_lite.layer_types.losses import ElementwiseLoss, Loss
from pycaffe_lite.layer_types.softmax import softmax, softmax_grad
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, read_message

_SMALLEST_FLOAT = float(np.finfo(np.float32).tiny)
_SMALLEST_PROBABILITY = 1e-20


class NormalizedLoss(Loss):
    default_normalization = "VALID"

    def divisor(self, counted: Array, batch: int) -> Array | int:
        """Z, given which positions count."""
        p, mode = self.spec.loss_param, self.default_normalization
        if p.HasField("normalization"):
            mode = pb.enum_name(p, "normalization")
        elif p.HasField("normalize"):
            mode = "VALID" if p.normalize else "BATCH_SIZE"
        if mode == "VALID" and p.HasField("ignore_label"):
            return self.xp.maximum(1, counted.sum()).astype(self.ops.dtype)
        return max(1, {"BATCH_SIZE": batch, "NONE": 1}.get(mode, counted.size))


@register("SoftmaxWithLoss")
class SoftmaxWithLoss(NormalizedLoss, Labelled):
    """−Σ log p[label] / Z, where p = softmax(x). An optional second top gets p."""

    num_tops = ONE_OR_TWO
    ignores_by = "loss_param"
    """The block that has its `ignore_label`."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = self.spec.softmax_param.axis
        self.probabilities = Blob()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.labels = Labels(bottom, self.axis, getattr(self.spec, self.ignores_by))
        self.probabilities.reshape(*self.labels.folded)
        top[0].reshape()
        if len(top) > 1:
            top[1].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        p, (classes, counted) = self.probabilities.values.write(), self.labels.read(self.xp)
        softmax(self.xp, bottom[0].values.read(*p.shape), 1, p)
        total = (self.entropies(p, classes) * counted).sum()
        top[0].values.write()[...] = total / self.divisor(counted, self.labels.outer)
        if len(top) > 1:
            top[1].values.write(*p.shape)[...] = p

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        p, (classes, counted) = self.probabilities.values.read(), self.labels.read(self.xp)
        dx = bottom[0].grads.write(*p.shape)
        dx[...] = self.entropies_grad(p, classes)
        dx *= counted * (top[0].grads.read() / self.divisor(counted, self.labels.outer))
        if len(top) > 1:
            dx += softmax_grad(p, top[1].grads.read(*p.shape), 1)

    def prediction_spec(self) -> pb.LayerParameter | None:
        return pb.LayerParameter(type="Softmax", softmax_param=self.spec.softmax_param)

    def entropies(self, p: Array, classes: Array) -> Array:
        """Each position's loss."""
        xp = self.xp
        return -xp.log(xp.maximum(xp.take_along_axis(p, classes, 1), _SMALLEST_FLOAT))

    def entropies_grad(self, p: Array, classes: Array) -> Array:
        """Their gradient with respect to x."""
        return p - self.labels.one_hot(self.xp, classes)


class WeightedSoftmaxLoss(SoftmaxWithLoss):
    """−Σ w[label] · log p[label] / Z, with one weight w for each class."""

    def class_weights(self) -> Sequence[float] | None:
        """None stands for all ones."""
        raise NotImplementedError

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        given, classes = self.class_weights(), bottom[0].around(self.axis)[1]
        weights = np.ones(classes) if given is None else np.array(given)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise NetError("the classes' weights must be finite, and not below 0")
        self.weights = Blob(weights.shape)
        self.weights.values.assign(weights)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if self.weights.count != self.labels.classes:
            raise NetError(f"it has {self.weights.count} weights for {self.labels.classes} classes")

    def entropies(self, p: Array, classes: Array) -> Array:
        return super().entropies(p, classes) * self.weights.values.read()[classes]

    def entropies_grad(self, p: Array, classes: Array) -> Array:
        return super().entropies_grad(p, classes) * self.weights.values.read()[classes]


@register("InfogainLoss")
class InfogainLoss(SoftmaxWithLoss):
    """−Σ H[label, j] · log p[j] / Z. The matrix H is the third bottom, or in the file `source`."""

    num_bottoms = range(2, 4)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.axis = self.spec.infogain_loss_param.axis
        if len(bottom) < 3:
            self.matrix = self._read_matrix()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if len(bottom) == 3:
            self.matrix = bottom[2]
        if self.matrix.count != (n := self.labels.classes) ** 2:
            raise NetError(f"{n} classes need a matrix of shape {n, n}, not {self.matrix.shape}")

    def entropies(self, p: Array, classes: Array) -> Array:
        logs = self.xp.log(self.xp.maximum(p, _SMALLEST_PROBABILITY))
        return -(self._gains(classes) * logs).sum(1, keepdims=True)

    def entropies_grad(self, p: Array, classes: Array) -> Array:
        gains = self._gains(classes)
        return p * gains.sum(1, keepdims=True) - gains

    def prediction_spec(self) -> None:
        return None

    def _gains(self, classes: Array) -> Array:
        """Each position's row of H, laid out like p."""
        return self.matrix.values.read(self.labels.classes, -1)[classes[:, 0]].swapaxes(1, 2)

    def _read_matrix(self) -> Blob:
        if not (source := self.spec.infogain_loss_param.source):
            raise NetError("it needs a matrix: a third bottom, or infogain_loss_param's source")
        path = locate(source, self.defined_in)
        values = decode_array(read_message(path, pb.BlobProto(), "binaryproto"), str(path)).values
        matrix = Blob(values.shape)
        matrix.values.assign(values)
        return matrix


@register("MultinomialLogisticLoss")
class MultinomialLogisticLoss(Loss, Labelled):
    """−Σ log p[label] / N, for a bottom p that already holds probabilities."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.labels = Labels(bottom)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        _, chosen = self._chosen(bottom)
        top[0].values.write()[...] = -self.xp.log(chosen).sum() / self.batch

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        classes, chosen = self._chosen(bottom)
        slopes = -top[0].grads.read() / self.batch / chosen
        own = self.labels.one_hot(self.xp, classes)
        bottom[0].grads.write(*self.labels.folded)[...] = self.xp.where(own, slopes, 0)

    def _chosen(self, bottom: Blobs) -> tuple[Array, Array]:
        """Each sample's class, and its probability."""
        classes, _ = self.labels.read(self.xp)
        chosen = self.xp.take_along_axis(bottom[0].values.read(*self.labels.folded), classes, 1)
        return classes, self.xp.maximum(chosen, _SMALLEST_PROBABILITY)


@register("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLoss(NormalizedLoss, ElementwiseLoss):
    """−Σ (t · log p + (1 − t) · log(1 − p)) / Z, for targets t and p = sigmoid(x)."""

    default_normalization = "BATCH_SIZE"

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        xp, (x, target, counted) = self.xp, self._operands(bottom)
        # In this form, nothing overflows.
        entropies = x * ((x >= 0) - target) + xp.log1p(xp.exp(-xp.abs(x)))
        total = self.weighted(entropies, target, counted).sum()
        top[0].values.write()[...] = total / self.divisor(counted, self.batch)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        xp, (x, target, counted) = self.xp, self._operands(bottom)
        dx = bottom[0].grads.write(-1)
        dx[...] = self.weighted(logistic(xp, x) - target, target, counted)
        dx *= top[0].grads.read() / self.divisor(counted, self.batch)

    def weighted(self, terms: Array, target: Array, counted: Array) -> Array:
        """Each element's loss or slope, times its weight. All are flat."""
        return self.xp.where(counted, terms, 0)

    def _operands(self, bottom: Blobs) -> tuple[Array, Array, Array]:
        x, target = bottom[0].values.read(-1), bottom[1].values.read(-1)
        return x, target, not_ignored(self.xp, target, self.spec.loss_param)
