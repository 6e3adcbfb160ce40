"""Saving a run as a .caffemodel and a .solverstate, and taking it up again."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.errors import CaffeError, FileError, SolverError, locating
from pycaffe_lite.files import (
    FileKeptError,
    StrPath,
    refuse_overwriting,
    refuse_protected,
    reporting,
)
from pycaffe_lite.net import Net
from pycaffe_lite.net.weights import not_finite
from pycaffe_lite.schema import hdf5
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, read_message
from pycaffe_lite.solver.agreement import check_same_state
from pycaffe_lite.solver.earlier import EarlierRuns
from pycaffe_lite.solver.events import Event, Snapshotted, Warned
from pycaffe_lite.solver.pairs import load_partner, write_pair
from pycaffe_lite.solver.progress import restore_progress, save_progress
from pycaffe_lite.solver.update import Updater


def snapshot_prefix(settings: pb.SolverParameter, solver_file: Path | None) -> str:
    """Without a file name of its own, a snapshot takes the solver's."""
    prefix: str = settings.snapshot_prefix
    default = solver_file.with_suffix("") if solver_file else Path("solver")
    if not prefix:
        return str(default)
    with reporting("write snapshots at", prefix):
        if prefix.endswith(("/", os.sep)) or Path(prefix).is_dir():
            return str(Path(prefix, default.name))
    return prefix


def check_writable(prefix: str) -> None:
    """Makes the folder and tries a file in it, so that a bad one is found before training."""
    folder = Path(prefix).parent
    with reporting("write snapshots in", folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


@dataclass
class Snapshots:
    settings: pb.SolverParameter
    prefix: str
    nets: Sequence[Net]
    """The training net, then the test nets."""
    updater: Updater
    ranks: Ranks
    """All of them save and restore. Rank 0 alone writes."""
    emit: Callable[[Event], None]
    earlier: EarlierRuns
    last_saved: int = 0
    is_requested: bool = False
    is_checked: bool = False

    @property
    def are_wanted(self) -> bool:
        return bool(self.settings.snapshot > 0 or self.settings.snapshot_after_train)

    def check(self, inputs: Iterable[Path], after: int) -> None:
        """The folder must be writable, and no snapshot after that iteration replace an input."""
        p = self.settings
        for iteration, path in _numbered(map(Path.resolve, inputs)):
            if self._falls_due(iteration, after, p.max_iter, final=p.snapshot_after_train):
                with locating("snapshot_prefix"):
                    refuse_overwriting(self._names(iteration)[0], [path])
        if self.ranks.rank == 0:
            check_writable(self.prefix)
        self.is_checked = True

    def check_unprotected(self, after: int, last: int, *, final: bool) -> None:
        """Refuses now the write-protected files that snapshots up to `last` would meet."""
        every = self.settings.snapshot
        if self.ranks.rank or not (final or (every > 0 and last // every > after // every)):
            return
        for iteration, _ in _numbered(Path(self.prefix).parent.glob("*_iter_*")):
            if self._falls_due(iteration, after, last, final=final):
                self.refuse_protected(iteration)

    def refuse_protected(self, iteration: int) -> None:
        for name in self._names(iteration) if self.ranks.rank == 0 else ():
            refuse_protected(name)

    def save(self, iteration: int) -> tuple[Path, Path]:
        """Returns the paths of the weights and of the state."""
        self.last_saved = iteration  # Even if it fails, so that a rescue does not try it again.
        state = pb.SolverState(iter=iteration)
        save_progress(state, self.nets, self.ranks)
        outcome: Any
        try:
            outcome = None if self.ranks.rank else self._write(state)
        except CaffeError as error:
            outcome = error
        # No rank goes on before the files exist, and all learn if they do not.
        if isinstance(outcome := self.ranks.broadcast(outcome), CaffeError):
            raise outcome
        warnings, files = outcome
        self.is_requested = False  # Only now, since a signal to the job may reach this rank late.
        for message in warnings:
            self.emit(Warned(iteration, message))
        self.emit(saved := Snapshotted(iteration, *files))
        return saved.weights, saved.state

    def restore(self, path: StrPath) -> pb.SolverState:
        if hdf5.is_hdf5(path):
            state = hdf5.read_state(path)
        else:
            state = read_message(path, pb.SolverState(), "solverstate")
        with locating(path):
            check_same_state(state, self.ranks)
            history = self._checked_history(state)
            if state.HasField("learned_net"):
                load_partner(self.nets[0], state, path)
            with np.errstate(all="ignore"):  # A history may have overflowed.
                self.updater.restore(state, history)
            restore_progress(state, self.nets, self.ranks.rank)
        self.earlier.begin_anew()
        self.last_saved = state.iter
        return state

    def _write(self, state: pb.SolverState) -> tuple[list[str], list[Path]]:
        """Returns any warnings, and the two files."""
        check_writable(self.prefix)
        if layer := not_finite(self.nets[0].core_layers):
            raise SolverError(
                f"{layer} has weights that are not finite at iteration {state.iter}, "
                "so no snapshot was written"
            )
        self.updater.save(state)
        names, diffs, warnings = self._names(state.iter), self.settings.snapshot_diff, list[str]()
        make_room = partial(self.earlier.make_room, self.prefix, warnings.append)
        try:
            write_pair(self.nets[0], state, *names, diffs=diffs, make_room=make_room)
        except FileKeptError as error:  # No reason to lose the run.
            spares = (self._names(state.iter, f"_spare_{number}") for number in count(1))
            names = next(pair for pair in spares if not any(map(os.path.lexists, pair)))
            write_pair(self.nets[0], state, *names, diffs=diffs, make_room=make_room)
            warnings.append(f"This snapshot gets another name: {error}")
        self.earlier.claim(files := list(map(Path, names)))
        return warnings, files

    def _names(self, iteration: int, infix: str = "") -> tuple[str, str]:
        """The names of the weights file and of the state file."""
        stem = f"{self.prefix}{infix}_iter_{iteration}"
        end = ".h5" * (pb.enum_name(self.settings, "snapshot_format") == "HDF5")
        return f"{stem}.caffemodel{end}", f"{stem}.solverstate{end}"

    def _falls_due(self, iteration: int, after: int, last: int, *, final: bool) -> bool:
        every = self.settings.snapshot
        periodic = every > 0 and iteration % every == 0
        return after < iteration <= last and (periodic or (final and iteration == last))

    def _checked_history(self, state: pb.SolverState) -> list[np.ndarray]:
        if not state.HasField("iter") or min(state.iter, state.current_step) < 0:
            raise FileError("it is not a solverstate")
        rule, expected = self.settings.type, self.updater.history
        if state.type not in ("", rule):
            raise SolverError(f"it is a state of {state.type}, but the solver's type is {rule}")
        if len(state.history) != len(expected):
            raise SolverError(
                f"it has {len(state.history)} history blobs, "
                f"but {rule} on this net has {len(expected)}"
            )
        arrays = [decode_array(blob, "history") for blob in state.history]
        for array, blob in zip(arrays, expected, strict=True):
            if not array.fits(blob.shape):
                raise SolverError(f"its history has shape {array.values.shape}, not {blob.shape}")
            # Caffe's states name no type, but a sum of squares is never negative.
            if rule in ("AdaGrad", "RMSProp", "AdaDelta") and (array.values < 0).any():
                raise SolverError(f"its history is negative in places, so it is not {rule}'s")
        return [array.values for array in arrays]


def _numbered(files: Iterable[Path]) -> Iterator[tuple[int, Path]]:
    """The files that have the names of snapshots, each with its iteration."""
    for file in files:
        if named := re.search(r"_iter_([0-9]+)\.(caffemodel|solverstate)", file.name):
            yield int(named[1]), file
