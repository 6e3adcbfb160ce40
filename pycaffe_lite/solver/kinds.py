"""A solver class for each update rule."""

from os import PathLike, fsdecode
from pathlib import Path
from typing import Any

from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.files import AnyPath
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.fields import Definition, as_message
from pycaffe_lite.schema.text import read_solver
from pycaffe_lite.schema.upgrade import upgrade_solver
from pycaffe_lite.solver.overrides import override
from pycaffe_lite.solver.settings import check_settings
from pycaffe_lite.solver.solver import Solver


class SGDSolver(Solver):
    """As in pycaffe, the others derive from it. A file with no `type` gets the class's rule."""

    rule = "SGD"

    def __init__(self, path: AnyPath | Definition, param: pb.SolverParameter | None = None) -> None:
        """`param` is what `path` holds, if that has been read already."""
        param, file = _read(path) if param is None else param, _file_of(path)
        if param.HasField("type") and param.type != self.rule:
            with locating(file):
                raise SolverError(
                    f"its type is '{param.type}', which {type(self).__name__} does not run; "
                    "use get_solver, or change the type"
                )
        param.type = self.rule
        super().__init__(param, file)


class NesterovSolver(SGDSolver):
    rule = "Nesterov"


class AdaGradSolver(SGDSolver):
    rule = "AdaGrad"


class RMSPropSolver(SGDSolver):
    rule = "RMSProp"


class AdaDeltaSolver(SGDSolver):
    rule = "AdaDelta"


class AdamSolver(SGDSolver):
    rule = "Adam"


_BY_RULE = {kind.rule: kind for kind in SGDSolver.__subclasses__()} | {"SGD": SGDSolver}


def get_solver(path: AnyPath | Definition, *, fork: str | None = None, **fields: Any) -> SGDSolver:
    """The solver that a prototxt or a SolverParameter describes, with `fields` overridden.

    Given a NetSpec or a NetParameter, it trains that net, and `fields` are all its settings.
    """
    param = _read(path)
    param.MergeFrom(pb.SolverParameter(fork=fork))
    override(param, fields)
    with locating(_file_of(path)):
        check_settings(param)
    return _BY_RULE[param.type](path, param)


def _read(source: Any) -> pb.SolverParameter:
    if file := _file_of(source):
        return read_solver(file)
    if isinstance(given := as_message(source), pb.NetParameter):
        return pb.SolverParameter(net_param=given, lr_policy="fixed")
    if not isinstance(given, pb.SolverParameter):
        raise TypeError(
            f"a solver needs a path, a message or a NetSpec, not {type(given).__name__}"
        )
    upgrade_solver(param := pb.copy_of(given), "the solver")
    return param


def _file_of(source: Any) -> Path | None:
    return Path(fsdecode(source)) if isinstance(source, str | bytes | PathLike) else None
