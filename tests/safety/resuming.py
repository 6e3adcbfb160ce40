"""Resumes a run from each of its snapshots, for every source, rule, format and mode.

python -m tests.safety.resuming
"""

import shutil
import tempfile
from contextlib import chdir
from itertools import product
from pathlib import Path

from tests.safety.runs import FORMATS, RULES, SOURCES, solver_on, write_data

MODES = ("SUBGRADIENT", "PROXIMAL")
LAST = 11


def last_pair(folder):
    files = sorted(Path(folder).glob(f"a_iter_{LAST}.*"))
    assert len(files) == 2
    return [file.read_bytes() for file in files]


def check_resuming(source, rule, file_format, mode, starts):
    """The resumed solver has another seed, and finds the snapshots in another folder."""
    settings = f"max_iter: {LAST} snapshot: 1 snapshot_format: {file_format} iter_size: 2 "
    settings += f'regularization_type: "L1" regularization_mode: {mode}'
    write_data(source)
    solver_on(source, rule, settings).solve()
    shutil.move("run", "moved")
    for start in starts:
        state = f"moved/a_iter_{start}.solverstate{FORMATS[file_format]}"
        solver_on(source, rule, settings, seed=2).solve(state)
        assert last_pair("run") == last_pair("moved"), f"{source}, {rule}, {mode}, from {state}"
        shutil.rmtree("run")


if __name__ == "__main__":
    cases = list(product(SOURCES, RULES, FORMATS, MODES))
    for case in cases:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            check_resuming(*case, starts=range(1, LAST))
    print(f"{len(cases)} runs, each resumed from {LAST - 1} snapshots, ended on the same bytes")
