"""Choosing the part of an image to train on, as `batch_sampler`s say."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.core import Array, NetError
from pycaffe_lite.layer_types.boxes import overlaps
from pycaffe_lite.limits import require_memory
from pycaffe_lite.schema import messages as pb

_MEASURES = ("jaccard_overlap", "sample_coverage", "object_coverage")
_BYTES_PER_TRIAL = 1024


class Samplers:
    """Each tries random crops, and offers the first few that meet its constraint.

    One of all the offers is taken. All the trials of all the samplers are drawn together.
    """

    def __init__(self, samplers: Sequence[pb.BatchSampler]) -> None:
        samplers = [x for x in samplers if x.use_original_image]
        trials = np.array([x.max_trials for x in samplers], int)
        require_memory(_BYTES_PER_TRIAL * int(trials.sum()), "max_trials", NetError)
        owner = np.repeat(np.arange(len(samplers)), trials)
        self._first = (trials.cumsum() - trials)[owner]
        """For each trial, the first of its sampler's."""
        offers = [x.max_sample if x.HasField("max_sample") else x.max_trials for x in samplers]
        self._most = np.array(offers)[owner]
        self._ranges = np.reshape([_ranges(x.sampler) for x in samplers], (-1, 2, 2))[owner].T
        limits = np.reshape([_limits(x.sample_constraint) for x in samplers], (-1, 3, 2))[owner].T
        self._limits = limits[..., None].astype(np.float32)
        self._is_free = np.isinf(limits).all((0, 1))

    def choose(self, boxes: Array, random: np.random.Generator) -> Array | None:
        """A crop, in fractions of the image, unless no trial succeeds."""
        scale, aspect = random.uniform(*self._ranges)
        stretch = np.sqrt(aspect.clip(scale**2, scale**-2))  # No side is longer than the image's.
        sizes = np.column_stack([scale * stretch, scale / stretch]).clip(max=1)
        corners = random.random(sizes.shape) * (1 - sizes)
        crops = np.hstack([corners, corners + sizes]).astype(np.float32)

        each = crops[:, None]
        measures = np.stack([overlaps(each, boxes), coverage(each, boxes), coverage(boxes, each)])
        fits = ((self._limits[0] <= measures) & (measures <= self._limits[1])).all(0)
        succeeds = fits.any(1) | self._is_free
        earlier = succeeds.cumsum() - succeeds
        offers = crops[succeeds & (earlier - earlier[self._first] < self._most)]
        return offers[random.integers(len(offers))] if len(offers) else None


def coverage(a: Array, b: Array) -> Array:
    """The share of box `a` that lies in `b`, with broadcasting."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / np.where(shared > 0, (a[..., 2] - a[..., 0]) * (a[..., 3] - a[..., 1]), 1)


def _ranges(p: pb.Sampler) -> list[tuple[float, float]]:
    if not 0 < p.min_scale <= p.max_scale <= 1:
        raise NetError("a sampler needs 0 < min_scale <= max_scale <= 1")
    if not 0 < p.min_aspect_ratio <= p.max_aspect_ratio < np.inf:
        raise NetError("a sampler needs 0 < min_aspect_ratio <= max_aspect_ratio")
    return [(p.min_scale, p.max_scale), (p.min_aspect_ratio, p.max_aspect_ratio)]


def _limits(p: pb.SampleConstraint) -> list[tuple[float, float]]:
    given = {field.name: value for field, value in p.ListFields()}
    return [(given.get(f"min_{x}", -np.inf), given.get(f"max_{x}", np.inf)) for x in _MEASURES]
