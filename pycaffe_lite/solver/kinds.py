"""A solver class for each update rule, built from a prototxt."""

from os import fsdecode
from pathlib import Path

from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.files import AnyPath
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_solver
from pycaffe_lite.solver.settings import check_settings
from pycaffe_lite.solver.solver import Solver


class SGDSolver(Solver):
    """As in pycaffe, the others derive from it. A file with no `type` gets the class's rule."""

    rule = "SGD"

    def __init__(self, path: AnyPath, param: pb.SolverParameter | None = None) -> None:
        """`param` is the file's contents, if they have been read already."""
        path = fsdecode(path)
        param = read_solver(path) if param is None else param
        if param.HasField("type") and param.type != self.rule:
            raise SolverError(
                f"{path}: its type is '{param.type}', which {type(self).__name__} does not run; "
                "use get_solver, or change the type"
            )
        param.type = self.rule
        super().__init__(param, Path(path))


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


def get_solver(path: AnyPath, *, fork: str | None = None) -> SGDSolver:
    """The solver that a prototxt describes."""
    param = read_solver(path := fsdecode(path))
    param.MergeFrom(pb.SolverParameter(fork=fork))
    with locating(path):
        check_settings(param)
    return _BY_RULE[param.type](path, param)
