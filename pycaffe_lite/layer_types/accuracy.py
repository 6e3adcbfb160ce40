"""Accuracy."""

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, NetError, Role, register
from pycaffe_lite.layer_types.labels import Labelled, Labels


@register("Accuracy")
class Accuracy(Labelled):
    """The share of labels whose score fewer than `top_k` other classes reach. Ties and NaN lose.

    An optional second top gets the same for each class.
    """

    num_bottoms, num_tops = 2, ONE_OR_TWO
    roles = Role.SCORER
    differentiable_bottoms = ()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.accuracy_param
        self.labels = Labels(bottom, p.axis, p)
        if not 1 <= p.top_k <= self.labels.classes:
            raise NetError(f"top_k must be from 1 to {self.labels.classes}, not {p.top_k}")
        top[0].reshape()
        if len(top) > 1:
            top[1].reshape(self.labels.classes)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        xp, scores = self.xp, self.scores(bottom)
        classes, counted = self.labels.read(xp)
        own = xp.take_along_axis(scores, classes, 1)
        rank = self.labels.classes - (scores < own).sum(1, keepdims=True)
        correct = (rank <= self.spec.accuracy_param.top_k) & ~xp.isnan(own) & counted
        top[0].values.write()[...] = correct.sum() / xp.maximum(1, counted.sum())
        if len(top) > 1:
            members = self.labels.one_hot(xp, classes)
            hits, totals = ((members & chosen).sum((0, 2)) for chosen in (correct, counted))
            top[1].values.write()[...] = hits / xp.maximum(1, totals)

    def scores(self, bottom: Blobs) -> Array:
        """(outer, classes, inner). Higher is better."""
        return bottom[0].values.read(*self.labels.folded)
