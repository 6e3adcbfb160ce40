import pytest


@pytest.fixture(autouse=True)
def mpi():
    pytest.importorskip("mpi4py")  # The package alone does not start MPI.
