"""Checking a solver's settings, as they are given and as a script edits them."""

from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.rates import Schedule
from pycaffe_lite.solver.update import check_update_settings

COUNTS = ("iter_size", "average_loss")

_FIXED = {
    *("net", "net_param", "train_net", "train_net_param", "test_net", "test_net_param"),
    *("train_state", "test_state", "weights", "random_seed", "type", "solver_type"),
    *("solver_mode", "device_id"),
}
"""These are read only while a solver is built, so a later edit could have no effect."""


def check_settings(p: pb.SolverParameter) -> None:
    for field in COUNTS:
        check_count(p, field)
    check_update_settings(p)
    Schedule(p)


def check_count(p: pb.SolverParameter, field: str) -> None:
    if getattr(p, field) < 1:
        raise SolverError(f"{field} must be at least 1, not {getattr(p, field)}")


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
