"""SSD's loss."""

from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.reference.elements import logistic
from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.dialects.ssd.matching import FREE, encode, match
from pycaffe_lite.dialects.ssd.objects import (
    BOX,
    COLUMNS,
    DIFFICULT,
    IMAGE,
    LABEL,
    check_rows,
    read_objects,
)
from pycaffe_lite.layer_types.boxes import decode
from pycaffe_lite.layer_types.losses import Loss
from pycaffe_lite.schema import messages as pb

_LARGEST_ENTROPY = -float(np.log(np.finfo(np.float32).tiny))
_SMALLEST_MINED_AREA = 1e-5


class _Term(NamedTuple):
    """One image's share of one half of the loss."""

    places: tuple[Array, ...]
    """Indexes the rows of its offsets or scores that count."""
    losses: Array
    slopes: Array
    """The gradient of those rows."""


@register("MultiBoxLoss")
class MultiBoxLoss(Loss):
    """(`loc_weight` · the offsets' error + the scores' cross-entropy) / Z.

    The bottoms are offsets, scores, priors and true objects. Priors that match an object are the
    positives, and only their offsets count. Mining picks the negatives whose scores count too.
    Z is by default the number of positives in the batch.
    """

    num_bottoms = 4
    differentiable_bottoms = (0, 1)
    needs_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = p = self.spec.multibox_loss_param
        self.classes, self.background = p.num_classes, p.background_label_id
        self.box_sets = 1 if p.share_location else self.classes
        self.coding, self.mining = pb.enum_name(p, "code_type"), pb.enum_name(p, "mining_type")
        self.is_softmax = p.conf_loss_type == p.SOFTMAX
        self.terms: list[tuple[_Term, _Term]] = []
        self.divisor = 1
        if not self.classes:
            raise NetError("multibox_loss_param needs a num_classes")
        if self.is_softmax and self.background >= self.classes:
            raise NetError(f"background_label_id must be below num_classes, {self.classes}")
        if p.HasField("do_neg_mining") and p.do_neg_mining == (self.mining == "NONE"):
            raise NetError(f"do_neg_mining contradicts mining_type, which is {self.mining}")
        if self.mining != "NONE" and not p.share_location:
            raise NetError("share_location: false needs mining_type: NONE")
        if p.map_object_to_agnostic and (self.classes, self.background) != (2, 0):
            raise NetError("map_object_to_agnostic needs num_classes: 2 and background_label_id: 0")
        if not 0 <= p.neg_pos_ratio < np.inf:
            raise NetError(f"neg_pos_ratio must be at least 0, not {p.neg_pos_ratio:g}")
        if self.mining == "HARD_EXAMPLE" and p.sample_size < 1:
            raise NetError(f"sample_size must be at least 1, not {p.sample_size}")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        offsets, scores, priors, objects = bottom
        if priors.shape[1:2] != (2,) or not priors.count or priors.around(1)[2] % 4:
            raise NetError(f"the priors must have shape (1, 2, 4 · boxes), not {priors.shape}")
        # Nets for timing give random labels in the images' shape, and the fork reads their start.
        if not (objects.shape[:2] == (self.batch, 3) and objects.width >= COLUMNS):
            check_rows(objects, "labels", COLUMNS)
        self.count = priors.around(1)[2] // 4
        for blob, kind, each in (
            (offsets, "offsets", 4 * self.box_sets),
            (scores, "scores", self.classes),
        ):
            if blob.count != self.batch * self.count * each:
                needed = self.batch, self.count * each
                raise NetError(
                    f"{self.count} priors need {kind} of shape {needed}, not {blob.shape}"
                )
        self.terms = []

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        offsets, scores = (bottom[i].values.read_on_host().reshape(self._shapes[i]) for i in (0, 1))
        priors = bottom[2].values.read_on_host()[0].reshape(2, self.count, 4)
        objects = self._checked(read_objects(bottom[3], self.background))
        self.terms = [
            self._image_terms(offsets[i], scores[i], priors, objects[objects[:, IMAGE] == i])
            for i in range(self.batch)
        ]
        self.divisor = self._divisor(sum(len(location.losses) for location, _ in self.terms))
        # As in the fork, a half that `propagate_down` stops is left out of the loss too.
        weights = np.multiply([self.settings.loc_weight, 1], self.spec.propagate_down[:2] or True)
        sums = np.sum([[term.losses.sum() for term in image] for image in self.terms], 0)
        top[0].values.assign(np.array(weights @ sums / self.divisor))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        scale = top[0].grads.read_on_host().item() / self.divisor
        for half, weight in enumerate([self.settings.loc_weight, 1]):
            if propagate_down[half]:
                grads = bottom[half].grads.write_on_host().reshape(self._shapes[half])
                grads.fill(0)
                for own, terms in zip(grads, self.terms, strict=False):
                    own[terms[half].places] = terms[half].slopes * (weight * scale)

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        """Of the offsets and the scores."""
        return [(self.batch, self.count, self.box_sets, 4), (self.batch, self.count, self.classes)]

    def _checked(self, objects: Array) -> Array:
        """Those that are to be learned."""
        if not self.settings.use_difficult_gt:
            objects = objects[objects[:, DIFFICULT] == 0]
        if len(wrong := np.setdiff1d(objects[:, IMAGE], range(self.batch))):
            raise NetError(f"a box belongs to image {wrong[0]:g}, but the batch has {self.batch}")
        wrong = np.setdiff1d(objects[:, LABEL], range(self.classes))
        if len(wrong) and not self.settings.map_object_to_agnostic:
            raise NetError(
                f"a box has the label {wrong[0]:g}, but num_classes is {self.classes}, "
                "which counts the background too"
            )
        return objects

    def _divisor(self, positives: int) -> int:
        p = self.spec.loss_param
        mode = "BATCH_SIZE" if p.HasField("normalize") and not p.normalize else "VALID"
        if p.HasField("normalization"):
            mode = pb.enum_name(p, "normalization")
        sizes = {"VALID": positives, "FULL": self.batch * self.count, "BATCH_SIZE": self.batch}
        return max(1, sizes.get(mode, 1))

    def _image_terms(
        self, offsets: Array, scores: Array, priors: Array, objects: Array
    ) -> tuple[_Term, _Term]:
        matches, overlap = self._match(offsets, priors, objects)
        location = self._location(offsets, priors, objects, matches)
        counted = np.arange(self.count if self.mining == "NONE" else 0)
        if self.mining != "NONE" and len(objects):
            losses = self._entropies(scores, self._targets(objects, matches, np.arange(self.count)))
            if self.mining == "HARD_EXAMPLE":
                losses[location.places[0]] += location.losses
            counted = self._mine(losses, matches[:, 0], overlap, offsets[:, 0], priors)
            kept = np.isin(location.places[0], counted)
            places = tuple(axis[kept] for axis in location.places)
            location = _Term(places, location.losses[kept], location.slopes[kept])
        return location, self._confidence(scores, self._targets(objects, matches, counted), counted)

    def _match(self, offsets: Array, priors: Array, objects: Array) -> tuple[Array, Array]:
        """An object's row or a mark for each of (priors, box sets), and the overlaps for mining."""
        p, labels = self.settings, objects[:, LABEL].astype(int)
        threshold = p.overlap_threshold if p.match_type == p.PER_PREDICTION else np.inf
        matches, overlap = np.full((self.count, self.box_sets), FREE), np.zeros(self.count)
        # A class's own predictions meet only its objects. Priors meet them all.
        by_class = not (p.share_location or p.use_prior_for_matching)
        for box_set in np.unique(labels if by_class else labels * 0):
            rows = np.flatnonzero((labels == box_set) | (not by_class))
            boxes = self._boxes(offsets[:, box_set], priors, p.use_prior_for_matching)
            ignored = np.zeros(self.count, bool)
            if p.ignore_cross_boundary_bbox:
                ignored = _is_outside(boxes).any(1)
            shunned = (objects[rows, DIFFICULT] != 0) & p.ignore_difficult_gt
            found, overlap = match(objects[rows, BOX], boxes, threshold, ignored, shunned)
            matches[:, box_set] = np.minimum(found, FREE)
            positives = np.flatnonzero(found >= 0)
            rows = rows[found[positives]]
            matches[positives, 0 if p.share_location else labels[rows]] = rows
        return matches, overlap

    def _boxes(self, offsets: Array, priors: Array, unmoved: bool) -> Array:
        """The priors, or the predictions."""
        if unmoved:
            return priors[0]
        scaled = offsets if self.settings.encode_variance_in_target else offsets * priors[1]
        return decode(scaled, priors[0], self.coding)

    def _location(self, offsets: Array, priors: Array, objects: Array, matches: Array) -> _Term:
        p, places = self.settings, np.nonzero(matches >= 0)
        offsets, priors = offsets[places], priors[:, places[0]]
        wanted = encode(objects[matches[places], BOX], priors[0], self.coding)
        # The fork leaves the first form's 1 / variance out of the gradient, and rates rely on that.
        if p.encode_variance_in_target:
            errors = (offsets - wanted) / priors[1]
        else:
            errors = offsets - wanted / priors[1]
        if p.bp_inside:
            errors[_is_outside(self._boxes(offsets, priors, p.use_prior_for_matching))] = 0
        slopes = errors.clip(-1, 1) if p.loc_loss_type == p.SMOOTH_L1 else errors
        return _Term(places, (slopes * (errors - slopes / 2)).sum(1), slopes)

    def _targets(self, objects: Array, matches: Array, chosen: Array) -> tuple[Array, Array]:
        """The places in (chosen priors, classes) where the probability should be 1."""
        labels = objects[:, LABEL].astype(int)
        labels = np.ones_like(labels) if self.settings.map_object_to_agnostic else labels
        matches = matches[chosen]
        positives, box_sets = np.nonzero(matches >= 0)
        labels = labels[matches[positives, box_sets]]
        if self.is_softmax:
            classes = np.full(len(chosen), self.background)
            classes[positives] = labels  # A prior that several classes match learns the last.
            return np.arange(len(chosen)), classes
        # Logistic scores have a background class only for the sake of mining.
        has_background = self.mining != "NONE" and self.background < self.classes
        negatives = np.flatnonzero((matches[:, 0] < 0) & has_background)
        backgrounds = np.full_like(negatives, self.background)
        return np.append(positives, negatives), np.append(labels, backgrounds)

    def _entropies(self, scores: Array, targets: tuple[Array, Array]) -> Array:
        if self.is_softmax:
            return np.minimum(_log_sum_exp(scores) - scores[targets], _LARGEST_ENTROPY)
        entropies = np.maximum(scores, 0)
        entropies[targets] -= scores[targets]
        return (entropies + np.log1p(np.exp(-abs(scores)))).sum(1)

    def _confidence(self, scores: Array, targets: tuple[Array, Array], chosen: Array) -> _Term:
        scores = scores[chosen]
        if self.is_softmax:
            slopes = np.exp(scores - _log_sum_exp(scores)[:, None])
        else:
            slopes = logistic(np, scores)
        slopes[targets] -= 1
        return _Term((chosen,), self._entropies(scores, targets), slopes)

    def _mine(
        self, losses: Array, matches: Array, overlap: Array, offsets: Array, priors: Array
    ) -> Array:
        """The priors that count. MAX_NEGATIVE keeps all positives; HARD_EXAMPLE may drop some."""
        p = self.settings
        if self.mining == "MAX_NEGATIVE":
            sure = np.flatnonzero(matches >= 0)
            candidates = np.flatnonzero((matches == FREE) & (overlap < p.neg_overlap))
            wanted = int(np.float32(p.neg_pos_ratio) * np.float32(len(sure)))
        else:
            sure, candidates, wanted = np.arange(0), np.arange(self.count), p.sample_size
        if p.HasField("nms_param") and p.nms_param.nms_threshold > 0 and wanted:
            most = p.nms_param.top_k if p.nms_param.top_k >= 0 else None
            candidates = candidates[np.argsort(-losses[candidates], kind="stable")[:most]]
            boxes = self._boxes(offsets, priors, p.use_prior_for_nms)[None, candidates]
            is_large = (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1) >= _SMALLEST_MINED_AREA
            kept = self.ops.suppress(boxes, is_large, p.nms_param.nms_threshold, wanted)
            candidates = candidates[kept[0]]
        elif wanted < len(candidates):
            candidates = candidates[_highest(losses[candidates], wanted)]
        return np.append(sure, candidates[matches[candidates] >= FREE])


def _is_outside(corners: Array) -> Array:
    return (corners < 0) | (corners > 1)


def _log_sum_exp(scores: Array) -> Array:
    by_class = scores.T.copy()  # NumPy is slow to reduce along short rows.
    by_class -= (highest := by_class.max(0))
    return highest + np.log(np.exp(by_class, out=by_class).sum(0))


def _highest(values: Array, count: int) -> Array:
    """Their places. Of equals, the first come first, whatever the machine's way of sorting."""
    contenders = np.flatnonzero(~(values < -np.partition(-values, count)[count]))
    return contenders[np.argsort(-values[contenders], kind="stable")[:count]]
