"""Connectionist temporal classification, which the forks' text readers share. It runs on the host.

Scores are (T, N, C): steps, samples and classes. One class is the blank. A path takes a class at
each step, and spells what is left once repeats are merged and blanks dropped.
"""

from math import prod

import numpy as np

from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, Shape
from pycaffe_lite.layer_types.labels import indices
from pycaffe_lite.layer_types.losses import Loss

NOTHING = -1
"""Pads a row of labels at its end."""


def sequence_shape(scores: Blob, axes: str = "(T, N, C)") -> Shape:
    if len(scores.shape) < 3 or prod(scores.shape[3:]) != 1 or not scores.count:
        raise NetError(f"its scores must have shape {axes}, not {scores.shape}")
    return scores.shape[:3]


def blank_class(given: int, classes: int) -> int:
    """A negative number means the last class."""
    if given >= classes:
        raise NetError(f"the blank is class {given}, but there are {classes}, numbered from 0")
    return given if given >= 0 else classes - 1


def check_label_rows(labels: Blob, samples: int, advice: str = "") -> None:
    if labels.shape[:1] != (samples,):
        raise NetError(f"its labels must have shape ({samples}, L), not {labels.shape}{advice}")


def packed(labels: Array, kept: Array) -> Array:
    """Moves the `kept` labels of each row to its front."""
    order = np.argsort(~kept, axis=1, kind="stable")
    return np.take_along_axis(np.where(kept, labels, NOTHING), order, 1)


def label_rows(labels: Blob, classes: int, blank: int) -> Array:
    """(N, L), from rows in which blanks are padding."""
    given = labels.values.read_on_host().reshape(labels.shape[0], -1)
    rows = indices(np, given, classes, "label", "classes")
    return packed(rows, rows != blank)


def lengths_from(indicators: Array) -> Array:
    """From (T, N): a sequence ends before the first 0 that follows its first step."""
    return 1 + np.logical_and.accumulate(indicators[1:] != 0).sum(0)


def spelled(path: Array, blank: int, *, merge: bool = True, lengths: Array = None) -> Array:
    """The labels that paths (N, T) spell, in that shape."""
    kept = path != blank
    if merge:
        kept[:, 1:] &= path[:, 1:] != path[:, :-1]
    if lengths is not None:
        kept &= np.arange(path.shape[1]) < lengths[:, None]
    return packed(path, kept)


def edit_distances(first: Array, second: Array) -> Array:
    """Levenshtein's distance between each pair of padded rows."""
    columns = np.arange(second.shape[1] + 1)
    row = np.tile(columns, (len(first), 1))
    for labels in first.T[(first != NOTHING).any(0), :, None]:
        below = row + 1
        below[:, 1:] = np.minimum(below[:, 1:], row[:, :-1] + (labels != second))
        with_insertions = np.minimum.accumulate(below - columns, axis=1) + columns
        row = np.where(labels != NOTHING, with_insertions, row)
    return row[np.arange(len(row)), (second != NOTHING).sum(1)]


class GreedyDecoder(Layer):
    """Spells the path of each step's best class. The top is (N, T, 1, 1), padded with −1."""

    differentiable_bottoms = ()
    needs_host, settings_field = True, "ctc_decoder_param"
    default_blank = 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.ctc_decoder_param
        self.steps, self.samples, classes = sequence_shape(bottom[0])
        given = p.blank_index if p.HasField("blank_index") else self.default_blank
        self.blank, self.merge = blank_class(given, classes), p.ctc_merge_repeated
        top[0].reshape(self.samples, self.steps, 1, 1)

    def decode(self, scores: Blob, lengths: Array = None) -> Array:
        path = scores.values.read_on_host().reshape(self.steps, self.samples, -1).argmax(2).T
        return spelled(path, self.blank, merge=self.merge, lengths=lengths)


class CTCLoss(Loss):
    """The samples' mean −log P. P is the chance, under softmax(x), that a path spells the labels.

    As in warp-ctc, the gradient is that of the sum, and labels that no path spells cost nothing.
    """

    needs_host, settings_field = True, "ctc_loss_param"
    blank: int

    def targets(self, bottom: Blobs) -> tuple[Array, Array]:
        """The padded labels (N, L), and the number of steps in each sample."""
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.steps, self.samples, self.classes = sequence_shape(bottom[0])
        top[0].reshape()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        top[0].values.assign(self._lattice(bottom).costs.mean())

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        gradient = self._lattice(bottom).gradient()
        gradient *= top[0].grads.read_on_host()
        bottom[0].grads.assign(gradient)

    def _lattice(self, bottom: Blobs) -> "_Lattice":
        scores = bottom[0].values.read_on_host().reshape(self.steps, self.samples, self.classes)
        return _Lattice(scores, *self.targets(bottom), self.blank)


class _Lattice:
    """Sums over paths, as logarithms. A sample's states are its labels, between blanks."""

    def __init__(self, scores: Array, labels: Array, lengths: Array, blank: int) -> None:
        counts = (labels != NOTHING).sum(1)
        labels = labels[:, : counts.max()]
        self.states = np.full((len(labels), 2 * labels.shape[1] + 1), blank)
        self.states[:, 1::2] = np.where(labels == NOTHING, blank, labels)
        # A path may skip the blank between two labels that differ.
        self.skips = np.where(self.states[:, 2:] != self.states[:, :-2], 0, -np.inf)
        to_end = 2 * counts[:, None] - np.arange(self.states.shape[1])
        self.ends, self.lengths = np.where((to_end == 0) | (to_end == 1), 0, -np.inf), lengths

        shifted = scores - scores.max(2, keepdims=True)
        emitted = np.take_along_axis(shifted, self.states[None], 2).astype(float)
        self.exponentials = np.exp(shifted, out=shifted)
        self.totals = self.exponentials.sum(2, keepdims=True)
        self.emitted = emitted - np.log(self.totals)

        self.arriving = self.emitted.copy()
        self.arriving[0, :, 2:] = -np.inf
        for t in range(1, len(scores)):
            self.arriving[t] += _advance(self.arriving[t - 1], self.skips)
        last = self.arriving[lengths - 1, np.arange(len(labels))]
        likelihoods = np.logaddexp.reduce(last + self.ends, axis=1)
        self.is_possible = (lengths > 0) & ~np.isneginf(likelihoods)
        self.costs = np.where(self.is_possible, -likelihoods, 0)

    def gradient(self) -> Array:
        """softmax(x), less the share of P that goes through each class at each step."""
        gradient = self.exponentials / self.totals
        leaving = np.full(self.states.shape, -np.inf)
        samples = np.arange(len(self.states))[:, None]
        for t in reversed(range(len(gradient))):
            leaving = np.where(self.lengths[:, None] == t + 1, self.ends, leaving)
            shares = np.exp(self.arriving[t] + leaving + self.costs[:, None])
            np.subtract.at(gradient[t], (samples, self.states), shares)
            gradient[t, ~self.is_possible | (self.lengths <= t)] = 0
            leaving = _advance((leaving + self.emitted[t])[:, ::-1], self.skips[:, ::-1])[:, ::-1]
        return gradient


def _advance(sums: Array, skips: Array) -> Array:
    """Each path stays in its state, moves to the next, or skips one."""
    moved = sums.copy()
    moved[:, 1:] = np.logaddexp(sums[:, 1:], sums[:, :-1])
    moved[:, 2:] = np.logaddexp(moved[:, 2:], sums[:, :-2] + skips)
    return moved
