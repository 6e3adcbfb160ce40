"""Training. A solver emits events; it prints nothing."""

from pycaffe_lite.solver.solver import Solver, get_solver

__all__ = ["Solver", "get_solver"]
