"""Rewrite an old solver's prototxt in today's format."""

from pycaffe_lite.cli.upgrading import upgrade_tool
from pycaffe_lite.schema.text import read_solver, write_prototxt

add_arguments, run = upgrade_tool(read_solver, write_prototxt, "SolverParameter text")
