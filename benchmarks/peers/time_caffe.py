"""Times training iterations. The same code times real Caffe and pycaffe-lite.

Usage: time_caffe.py MODULE SOLVER ITERATIONS
"""

import importlib
import sys
from time import perf_counter

from reporting import report

module, solver_file, iterations = sys.argv[1], sys.argv[2], int(sys.argv[3])
solver = importlib.import_module(module).get_solver(solver_file)
solver.step(iterations // 5)
start = perf_counter()
solver.step(iterations)
report(perf_counter() - start, iterations)
