"""The scores of a segmentation."""

import numpy as np

from pycaffe_lite.core import Blob, Blobs, Role, register
from pycaffe_lite.layer_types.labels import Labelled, Labels, not_ignored
from pycaffe_lite.schema import messages as pb


@register("SegAccuracy")
class SegAccuracy(Labelled):
    """Its top is (1, 1, 1, 3): the pixel accuracy, the mean recall and the mean IoU.

    The recall is averaged over the classes among the labels. In the IoU, a class that is neither
    there nor predicted scores 1. Of equal scores the last class wins. With `reset: false`, the
    counts add up over all passes.
    """

    settings_field, num_bottoms = "seg_accuracy_param", 2
    roles, needs_host = Role.SCORER, True
    differentiable_bottoms = ()

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.counts = np.zeros((3, 0), np.int64)
        """For each class: the pixels that are right, that have it, and that are given it."""
        self._predicted = Blob(dtype=np.int32)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.labels = Labels(bottom, 1, self.spec.seg_accuracy_param)
        self._predicted.reshape(self.labels.outer, self.labels.inner)
        top[0].reshape(1, 1, 1, 3)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        n, scores = self.labels.classes, bottom[0].values.read(*self.labels.folded)
        self._predicted.values.write()[...] = n - 1 - scores[:, ::-1].argmax(1)
        truth = bottom[1].values.read_on_host().ravel()
        counted = not_ignored(np, truth, self.spec.seg_accuracy_param)
        predicted = self._predicted.values.read_on_host().ravel()[counted]
        truth = truth[counted].astype(np.intp)
        pixels = truth[truth == predicted], truth, predicted
        counts = np.stack([np.bincount(each, minlength=n) for each in pixels])
        if not self.spec.seg_accuracy_param.reset and counts.shape == self.counts.shape:
            counts += self.counts
        right, present, given = self.counts = counts
        union = present + given - right
        recall = (right / np.maximum(1, present)).sum() / max(1, np.count_nonzero(present))
        overlap = np.where(union, right / np.maximum(1, union), 1).mean()
        top[0].values.assign(np.array([right.sum() / max(1, present.sum()), recall, overlap]))

    def save_progress(self) -> pb.LayerProgress | None:
        if self.spec.seg_accuracy_param.reset:
            return None
        return pb.LayerProgress(pixel_counts=self.counts.ravel().tolist())

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        saved = np.array(progress.pixel_counts, np.int64)
        self.counts = saved[: len(saved) // 3 * 3].reshape(3, -1)
