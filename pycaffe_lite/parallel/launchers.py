"""Telling from the environment whether a launcher has started this process among others."""

from collections.abc import Mapping
from dataclasses import dataclass

OUR_COUNT = "PYCAFFE_LITE_RANKS"
"""Set for the ranks that we start ourselves, whichever mpiexec does it. A user's 1 opts out."""

_COUNTS = (
    OUR_COUNT,
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    # Last, since an mpiexec may run under srun. SLURM_NTASKS is also set where srun has not run.
    "SLURM_STEP_NUM_TASKS",
)
_RANKS = ("PMI_ID", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
"""For launchers that do not tell the count."""


@dataclass(frozen=True)
class Launch:
    variable: str
    value: int

    @property
    def least_count(self) -> int:
        return self.value + (self.variable in _RANKS)

    def __str__(self) -> str:
        return f"a launcher has started several processes ({self.variable}={self.value})"


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """None for a process that is on its own."""
    for name in (*_COUNTS, *_RANKS):
        if (text := environment.get(name, "")).isdecimal():
            return Launch(name, int(text)) if name in _RANKS or int(text) > 1 else None
    return None
