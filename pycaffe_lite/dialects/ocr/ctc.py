"""The loss and the decoder of text whose letters have no known positions."""

import numpy as np

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, NetError, Role, fields_given, register
from pycaffe_lite.layer_types import ctc
from pycaffe_lite.layer_types.labels import indices


@register("CTCGreedyDecoder", is_usual=True)
class CTCGreedyDecoder(ctc.GreedyDecoder):
    """With labels (N, L) as a second bottom, it gives two accuracies in place of the text.

    They are 1 − edit distance / the longer length, and the share of lines that are wholly right.
    """

    num_bottoms = ONE_OR_TWO

    @property
    def roles(self) -> Role:  # type: ignore[override]
        return Role.SCORER if len(self.spec.bottom) > 1 else Role.NONE

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if len(bottom) > 1:
            advice = "; if they are a mask of steps, give --fork openvino"
            ctc.check_label_rows(bottom[1], self.samples, advice)
            top[0].reshape(1, 2, 1, 1)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        text = self.decode(bottom[0])
        top[0].values.assign(self._accuracies(text, bottom) if len(bottom) > 1 else text)

    def _accuracies(self, text: Array, bottom: Blobs) -> Array:
        given = bottom[1].values.read_on_host().reshape(self.samples, -1)
        labels = np.floor(given + 0.5)
        labels = ctc.packed(labels, _before_negatives(given) & (labels != self.blank))
        distances = ctc.edit_distances(text, labels)
        longer = np.maximum(*((rows != ctc.NOTHING).sum(1) for rows in (text, labels)))
        return np.array([1 - (distances / np.maximum(1, longer)).mean(), (distances == 0).mean()])


@register("WarpCTCLoss")
class WarpCTCLoss(ctc.CTCLoss):
    """The bottoms after the scores are one of:

    - labels (N, L), padded with blanks;
    - indicators (T, N), and labels (L, N) that end at a negative one and do not count a blank 0;
    - the numbers of steps (N), the numbers of labels (N), and labels (L, N).
    """

    num_bottoms = range(2, 5)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if fields_given(self.spec.ctc_loss_param, "blank_label"):
            raise NetError("its blank is set by blank_index, not by blank_label")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.blank = ctc.blank_class(self.spec.ctc_loss_param.blank_index, self.classes)
        *extents, labels = bottom[1:]
        if not extents:
            ctc.check_label_rows(labels, self.samples)
        elif len(labels.shape) < 2 or labels.around(1)[1:] != (self.samples, 1):
            raise NetError(f"its labels must have shape (L, {self.samples}), not {labels.shape}")
        needed = self.samples * (self.steps if len(extents) == 1 else 1)
        for name, blob in zip(self.spec.bottom[1:], extents, strict=False):
            if blob.count != needed:
                raise NetError(f"'{name}' must have {needed} values, not shape {blob.shape}")

    def targets(self, bottom: Blobs) -> tuple[Array, Array]:
        if len(bottom) == 2:
            labels = ctc.label_rows(bottom[1], self.classes, self.blank)
            return labels, np.full(self.samples, self.steps)
        *extents, given = (x.values.read_on_host().reshape(-1, self.samples) for x in bottom[1:])
        if len(extents) == 1:
            kept, lengths = _before_negatives(given.T), ctc.lengths_from(extents[0])
            lengths[(lengths == 1) & ~kept.any(1)] = 0  # So a batch marks a slot as unused.
            given = given + 0.5 + (self.blank == 0)
        else:
            lengths = indices(np, extents[0][0], self.steps + 1, "length", "possible lengths")
            counts = indices(np, extents[1][0], len(given) + 1, "label count", "possible counts")
            kept = np.arange(len(given)) < counts[:, None]
        labels = indices(np, np.where(kept, given.T, 0), self.classes, "label", "classes")
        if (labels[kept] == self.blank).any():
            raise NetError(f"a label is the blank, class {self.blank}")
        return ctc.packed(labels, kept), lengths


def _before_negatives(rows: Array) -> Array:
    return np.logical_and.accumulate(rows >= 0, axis=1)
