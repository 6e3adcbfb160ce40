"""CRNN, which reads text with Caffe's own LSTM: yalecyu/crnn.caffe."""

import numpy as np

from pycaffe_lite.core import Array, Blobs, Layer, NetError, Role, fields_given, register
from pycaffe_lite.layer_types import ctc


@register("ContinuationIndicator")
class ContinuationIndicator(Layer):
    """An LSTM's `cont` (T, N) for sequences that all start at the first step."""

    num_bottoms = 0
    roles = Role.SOURCE | Role.CONSTANT

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.continuation_indicator_param
        if not (p.time_step and p.batch_size):
            raise NetError("continuation_indicator_param needs a time_step and a batch_size")
        top[0].reshape(p.time_step, p.batch_size)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        cont = top[0].values.write()
        cont[:1], cont[1:] = 0, 1


@register("CtcLoss")
class CtcLoss(ctc.CTCLoss):
    """Judges the first `time_step` steps against labels (N, L), which are padded with blanks."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.ctc_loss_param
        if fields_given(p, "blank_index"):
            raise NetError("its blank is set by blank_label, not by blank_index")
        if not (p.alphabet_size and p.time_step):
            raise NetError("ctc_loss_param needs an alphabet_size and a time_step")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        p = self.spec.ctc_loss_param
        if p.time_step > self.steps or p.alphabet_size != self.classes:
            raise NetError(
                f"time_step {p.time_step} and alphabet_size {p.alphabet_size} do not fit "
                f"scores {bottom[0].shape}, which are (T, N, C)"
            )
        self.blank = ctc.blank_class(p.blank_label, self.classes)
        ctc.check_label_rows(bottom[1], self.samples)

    def targets(self, bottom: Blobs) -> tuple[Array, Array]:
        labels = ctc.label_rows(bottom[1], self.classes, self.blank)
        return labels, np.full(self.samples, self.spec.ctc_loss_param.time_step)


@register("LabelsequenceAccuracy")
class LabelsequenceAccuracy(Layer):
    """The share of samples whose best path spells their labels (N, L). Scores are (N, T, C)."""

    num_bottoms, differentiable_bottoms = 2, ()
    roles, needs_host = Role.SCORER, True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.shape = samples, _, self.classes = ctc.sequence_shape(bottom[0], "(N, T, C)")
        p = self.spec.labelsequence_accuracy_param
        self.blank = ctc.blank_class(p.blank_label, self.classes)
        ctc.check_label_rows(bottom[1], samples)
        top[0].reshape()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        path = bottom[0].values.read_on_host().reshape(self.shape).argmax(2)
        labels = ctc.label_rows(bottom[1], self.classes, self.blank)
        distances = ctc.edit_distances(labels, ctc.spelled(path, self.blank))
        top[0].values.assign((distances == 0).mean())
