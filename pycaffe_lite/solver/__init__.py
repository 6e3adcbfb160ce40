"""Training. A solver emits events; it prints nothing."""

from pycaffe_lite.solver.kinds import get_solver
from pycaffe_lite.solver.solver import Solver

__all__ = ["Solver", "get_solver"]
