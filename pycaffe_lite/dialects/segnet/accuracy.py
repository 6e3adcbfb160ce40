"""The Accuracy of SegNet's and ENet's training nets, which give `ignore_label` only to the loss."""

from pycaffe_lite.backends.arrays import ArrayModule
from pycaffe_lite.core import Array, Blobs, register
from pycaffe_lite.layer_types import accuracy
from pycaffe_lite.layer_types.labels import Labels, not_ignored


class _ClassesOnly(Labels):
    """Passes over the labels that are no class."""

    def check(self) -> None:
        pass

    def read(self, xp: ArrayModule) -> tuple[Array, Array]:
        classes, counted = super().read(xp)
        counted &= (classes >= 0) & (classes < self.classes)
        return classes * counted, counted


@register("Accuracy")
class Accuracy(accuracy.Accuracy):
    """A label that is no class, such as CamVid's 11 for void, counts as a wrong answer."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.labels = _ClassesOnly(bottom, self.spec.accuracy_param.axis, self.spec.accuracy_param)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        super().forward(bottom, top)
        xp = self.xp
        counted = not_ignored(xp, bottom[1].values.read(), self.spec.accuracy_param)
        top[0].values.update()[...] *= self.labels.read(xp)[1].sum() / xp.maximum(1, counted.sum())
