"""Data-parallel training over MPI. Only a process that a launcher has started imports mpi4py."""

from pycaffe_lite.parallel.joining import data_parallel

__all__ = ["data_parallel"]
