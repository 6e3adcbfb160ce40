"""Checking a solver's settings, as they are given and as a script edits them."""

from collections.abc import Iterator

from pycaffe_lite.core.metrics import metric_faults
from pycaffe_lite.errors import SolverError, locating, not_one_of
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.penalties import PENALTIES
from pycaffe_lite.solver.rates import schedule_faults
from pycaffe_lite.solver.rules import RULES
from pycaffe_lite.solver.update import is_proximal

_NET_FIELDS = {"net", "net_param", "train_net", "train_net_param", "test_net", "test_net_param"}
START_FIELDS = _NET_FIELDS | {"weights", "random_seed", "solver_mode", "device_id"}
START_FIELDS |= {"rank_device_id", "ignore_shape_mismatch"}
_TARGETS = "target_sparsity", "target_multiply_adds"
_DECAYS = [name for name in pb.SolverParameter.DESCRIPTOR.fields_by_name if name.endswith("_decay")]
_FIXED = START_FIELDS | {"train_state", "test_state", "type", "solver_type", *_TARGETS}
"""These are read only while a solver is built, so a later edit could have no effect."""


def check_settings(p: pb.SolverParameter) -> None:
    if fault := next(settings_faults(p), None):
        raise SolverError(fault)


def settings_faults(p: pb.SolverParameter) -> Iterator[str]:
    for field in ("iter_size", "average_loss"):
        if getattr(p, field) < 1:
            yield f"{field} must be at least 1, not {getattr(p, field)}"
    for field, known in (("regularization_type", PENALTIES), ("type", RULES)):
        if getattr(p, field) not in known:
            yield not_one_of(field, getattr(p, field), known)
    if p.type in ("AdaGrad", "RMSProp") and p.momentum:
        yield f"{p.type} takes no momentum"
    for field in {"RMSProp": ["rms_decay"], "Adam": ["momentum", "momentum2"]}.get(p.type, []):
        if not 0 <= getattr(p, field) < 1:
            yield f"{p.type} needs a {field} of at least 0 and below 1"
    if is_proximal(p) and min(p.base_lr, *(getattr(p, name) for name in _DECAYS)) < 0:
        yield "the proximal mode takes no negative decay or base_lr"
    if not 0 <= p.weight_noise < 1:
        yield f"weight_noise is a share, at least 0 and below 1, not {p.weight_noise:g}"
    yield from schedule_faults(p)
    yield from metric_faults(p)
    yield from _target_faults(p)


def _target_faults(p: pb.SolverParameter) -> Iterator[str]:
    if not 0 <= p.target_sparsity < 1:
        yield f"target_sparsity is a share, at least 0 and below 1, not {p.target_sparsity:g}"
    if p.HasField("target_multiply_adds") and not 0 < p.target_multiply_adds <= 1:
        yield f"target_multiply_adds is a share, above 0 and to 1, not {p.target_multiply_adds:g}"
    if len(given := [name for name in (*_TARGETS, "freeze_zeros") if getattr(p, name)]) > 1:
        yield f"give either {given[0]} or {given[1]}, not both"
    elif set(given) & set(_TARGETS) and p.max_iter <= 0:
        yield f"{given[0]} needs a max_iter above 0"


def check_edits(old: pb.SolverParameter, new: pb.SolverParameter) -> set[str]:
    """Returns the names of the fields that differ."""
    given = {field.name for p in (old, new) for field, _ in p.ListFields()}
    edited = {name for name in given if getattr(old, name) != getattr(new, name)}
    with locating("solver.param"):
        if fixed := sorted(edited & _FIXED):
            raise SolverError(
                f"{', '.join(fixed)} cannot change once the solver is built; "
                "set it back, or build a new solver"
            )
        if len(new.test_iter) != len(old.test_iter):
            raise SolverError(
                f"there are {len(new.test_iter)} test_iter for {len(old.test_iter)} test nets"
            )
        check_settings(new)
    return edited


def weights_files(p: pb.SolverParameter) -> list[str]:
    """Each entry of `weights` may be a comma-separated list."""
    return list(filter(None, map(str.strip, ",".join(p.weights).split(","))))
