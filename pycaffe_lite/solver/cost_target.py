"""`target_multiply_adds`: training towards a narrower net, which `shrink` then cuts out.

Units go for good, a few at a time. First go those that matter least to the loss for what they
cost. That is estimated to first order, as by Molchanov and others (2019).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil, gcd

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.core import Array, Blob
from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import SolverError
from pycaffe_lite.graph.other_phases import pinned_blobs
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.net import Net
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.net.units import Units
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.sparsity_target import is_prunable

_FIRST_CUT, _LAST_CUT = 0.05, 0.4
"""As shares of `max_iter`."""
_ITERATIONS_A_CUT = 16
_IMPORTANCE_KEPT = 0.98
_FAST_WIDTH = 8
"""Runtimes work on so many channels at once."""


class CostTarget:
    def __init__(self, settings: pb.SolverParameter, net: Net) -> None:
        self._settings, self._ranks = settings, job()
        exempt = {
            p.owner for p in net.parameters if p.owner.is_weight(p.blob) and not is_prunable(p)
        }
        pinned = [name for layer in exempt for name in layer.spec.top] + net.outputs
        self._units = units = Units(net, pinned_blobs(net.spec) | dict.fromkeys(pinned, "exempt"))
        self._families = list(_families(units))
        deployed = {op.spec.name for op in in_phase(net.spec, None, pb.TEST).ops}
        self._costs = {
            node.layer: sum(
                x.count * node.layer.weight_uses(x, node.bottom, node.top) for x in weights
            )
            for node in net.nodes
            if (weights := list(filter(node.layer.is_weight, node.params())))
            and node.layer.name in deployed
        }
        # A frozen layer's gradient still has to say which of its inputs matter.
        readers = [x.layer.blobs[0] for x in units.makers if not units.obstacles[x.inputs].all()]
        self._frozen = [blob for blob in readers if not blob.needs_grad]
        for blob in self._frozen:
            blob.needs_grad = True
        self._dense_cost = sum(self._costs.values())
        self._importance, self._is_gone = Blob((units.count,)), Blob((units.count,))
        self._masks: list[tuple[Blob, Blob]] | None = None
        # Wide layers stop at a fast width, unless that puts the target out of reach.
        self._floors = [
            ceil(_FAST_WIDTH / len(x)) if x.size >= 2 * _FAST_WIDTH else 1 for x in self._families
        ]
        if self._least_share() > settings.target_multiply_adds:
            self._floors = [1] * len(self._families)
        if (least := self._least_share()) > settings.target_multiply_adds:
            raise SolverError(
                f"target_multiply_adds is out of reach: at its narrowest, the net needs "
                f"{least:.3g} of its multiply-adds"
            )

    @property
    def memory(self) -> list[Blob]:
        """What a snapshot must hold."""
        return [self._importance, self._is_gone]

    def resume(self, has_begun: bool) -> list[Blob]:
        """Returns the blobs to restore."""
        self._masks = None
        for blob in self.memory:
            blob.values.write_on_host().fill(0)
        return self.memory * has_begun

    def moved(self, parameter: Parameter) -> Blob:
        return parameter.blob

    def before_update(self) -> None:
        if self._is_over(self._is_left(), self._settings.target_multiply_adds):
            self._weigh_units()
        for weights in self._frozen:  # So that they do not count towards `clip_gradients`.
            backends.current().clear(weights.grads.write(-1))

    def _weigh_units(self) -> None:
        """A unit's importance is the square of the loss's slope, were the unit scaled."""
        xp, slopes = backends.current().xp, np.zeros(self._units.count)
        for mixer in self._units.makers:
            blob = mixer.layer.blobs[0]
            w, grad = (mixer.by_channel(x.read()) for x in (blob.values, blob.grads))
            by_group = (x.reshape(mixer.groups, -1, w.shape[1] * w.shape[2]) for x in (w, grad))
            sums = xp.einsum("goi,goi->gi", *by_group).reshape(len(mixer.inputs), -1).sum(axis=1)
            np.add.at(slopes, mixer.inputs, sums if xp is np else sums.get())
        before = self._importance.values.read_on_host()
        self._importance.values.assign(_IMPORTANCE_KEPT * before + slopes**2)

    def after_update(self, done: int) -> None:
        """`done` counts the updates, with this one."""
        progress = (done / self._settings.max_iter - _FIRST_CUT) / (_LAST_CUT - _FIRST_CUT)
        if progress >= 1 or (progress > 0 and done % _ITERATIONS_A_CUT == 0):
            self._cut_to(self._settings.target_multiply_adds ** min(1, progress))
        if self._masks is None:
            self._masks = list(self._make_masks())
        for weights, mask in self._masks:
            backends.current().scale_where_zero(mask.values.read(-1), weights.values.update(-1), 0)

    def _is_left(self) -> Array:
        return self._is_gone.values.read_on_host() == 0

    def _least_share(self) -> float:
        is_left = np.ones(self._units.count, bool)
        for family, floor in zip(self._families, self._floors, strict=True):
            is_left[family[:, floor:]] = False
        return self._share(is_left)

    def _is_over(self, is_left: Array, share: float) -> bool:
        return self._share(is_left) > share

    def _share(self, is_left: Array) -> float:
        saved = 0.0
        for mixer in self._units.mixers:
            inputs = 1 if mixer.is_depthwise else is_left[mixer.inputs].mean()
            saved += self._costs.get(mixer.layer, 0) * (1 - inputs * is_left[mixer.outputs].mean())
        return 1 - saved / (self._dense_cost or 1)

    def _cut_to(self, share: float) -> None:
        if not self._is_over(is_left := self._is_left(), share):
            return
        # Sums may round differently on other machines, and all ranks must cut the same units.
        importance = self._ranks.broadcast(self._importance.values.read_on_host())
        for family in self._families:
            if (width := is_left[family[0]].sum()) > _step(family) and width % _step(family):
                is_left[_next_to_go(family, is_left, importance)] = False
        while (now := self._share(is_left)) > share:
            offers = []
            for family, floor in zip(self._families, self._floors, strict=True):
                if is_left[family[0]].sum() <= floor:
                    continue
                (after := is_left.copy())[units := _next_to_go(family, is_left, importance)] = False
                # What it saves beyond the target is worth nothing.
                if saved := now - max(self._share(after), self._settings.target_multiply_adds):
                    offers.append((importance[units].sum() / saved, after))
            is_left = min(offers, key=lambda offer: offer[0])[1]
        self._is_gone.values.assign(~is_left)
        self._masks = None

    def _make_masks(self) -> Iterator[tuple[Blob, Blob]]:
        is_left = self._is_left()
        for mixer in self._units.mixers:
            is_used = is_left[mixer.outputs][:, None] & is_left[mixer.inputs][mixer.sources]
            if not is_used.all():
                mask = Blob((weights := mixer.layer.blobs[0]).shape)
                mixer.by_channel(mask.values.write_on_host())[...] = is_used[:, :, None]
                yield weights, mask


def _families(units: Units) -> Iterator[Array]:
    """The units that may go, as (group, unit) for each set of them that the same layers make."""
    makers, families = defaultdict(list), defaultdict(list)
    for index, mixer in enumerate(units.makers):
        for unit in np.unique(mixer.outputs[units.obstacles[mixer.outputs] == ""]):
            makers[unit].append(index)
    for unit, indices in makers.items():
        families[tuple(indices)].append(unit)
    sides = [
        np.stack([np.bincount(x, minlength=units.count) for x in side.reshape(mixer.groups, -1)])
        for mixer in units.makers
        if mixer.groups > 1
        for side in (mixer.inputs, mixer.outputs)
    ]
    for family in families.values():
        yield from _in_groups(family, [side for side in sides if side[:, family].any()])


def _in_groups(family: Sequence[int], sides: Sequence[Array]) -> Iterator[Array]:
    """Gives nothing unless taking a unit from each row leaves every convolution's groups equal.

    A side of a grouped convolution is (group, unit): how many channels that unit has there.
    """
    rows = defaultdict(list)
    for unit in family:
        rows[b"".join(side[:, unit].tobytes() for side in sides)].append(unit)
    firsts = [row[0] for row in rows.values()]
    losses = (side[:, firsts].sum(axis=1) for side in sides)
    if len(set(map(len, rows.values()))) == 1 and not any(map(np.ptp, losses)):
        yield np.array(list(rows.values()))


def _step(family: Array) -> int:
    """The fewest units in each group that add up to a fast width."""
    return _FAST_WIDTH // gcd(_FAST_WIDTH, len(family))


def _next_to_go(family: Array, is_left: Array, importance: Array) -> Array:
    """The least important, from each group alike, down to the next width that runs fast."""
    left = family[is_left[family]].reshape(len(family), -1)
    step = _step(family)
    width = (left.shape[1] - 1) // step * step or max(1, left.shape[1] - 1)
    order = np.argsort(importance[left], axis=1, kind="stable")
    return np.take_along_axis(left, order[:, : left.shape[1] - width], axis=1).ravel()
