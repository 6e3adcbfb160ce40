"""Saving a run as a .caffemodel and a .solverstate, and taking it up again."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.errors import FileError, SolverError, locating
from pycaffe_lite.files import StrPath, refuse_overwriting, reporting
from pycaffe_lite.net import Net
from pycaffe_lite.schema import hdf5
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, read_message
from pycaffe_lite.solver.agreement import check_same_state
from pycaffe_lite.solver.pairs import load_partner, write_pair
from pycaffe_lite.solver.progress import restore_progress, save_progress
from pycaffe_lite.solver.rates import Schedule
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


@dataclass
class Snapshots:
    settings: pb.SolverParameter
    prefix: str
    nets: Sequence[Net]
    """The training net, then the test nets."""
    schedule: Schedule
    updater: Updater
    ranks: Ranks
    """All of them save and restore. Rank 0 alone writes."""

    def check_writable(self) -> None:
        """Better to learn of a bad folder before training than after."""
        if self.ranks.rank:
            return
        folder = Path(self.prefix).parent
        with reporting("write snapshots in", folder):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()

    def check_spares(self, inputs: Iterable[Path], after: int) -> None:
        """No snapshot that falls due `after` that iteration may replace the starting weights."""
        p = self.settings
        for path in inputs:
            if not (named := re.search(r"_iter_([0-9]+)\.caffemodel", path.resolve().name)):
                continue
            iteration = int(named[1])
            periodic = p.snapshot > 0 and iteration % p.snapshot == 0 and iteration <= p.max_iter
            final = p.snapshot_after_train and iteration == p.max_iter
            if iteration > after and (periodic or final):
                with locating("snapshot_prefix"):
                    refuse_overwriting(self._name(iteration, "caffemodel"), [path])

    def save(self, iteration: int) -> tuple[Path, Path]:
        weights_file, state_file = (
            self._name(iteration, kind) for kind in ("caffemodel", "solverstate")
        )
        state = pb.SolverState(iter=iteration, current_step=self.schedule.current_step)
        save_progress(state, self.nets, self.ranks)
        if self.ranks.rank == 0:
            self._write(state, weights_file, state_file)
        # No rank goes on before the files exist.
        return self.ranks.broadcast((Path(weights_file), Path(state_file)))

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
            self.schedule.current_step = state.current_step
            restore_progress(state, self.nets, self.ranks.rank)
        return state

    def _write(self, state: pb.SolverState, weights_file: str, state_file: str) -> None:
        self.check_writable()
        for parameter in self.updater.parameters:
            if not np.isfinite(parameter.blob.values.read_on_host()).all():
                raise SolverError(
                    f"{parameter.owner} has weights that are not finite at iteration {state.iter}, "
                    "so no snapshot was written"
                )
        self.updater.save(state)
        write_pair(self.nets[0], state, weights_file, state_file, diffs=self.settings.snapshot_diff)

    def _name(self, iteration: int, kind: str) -> str:
        as_hdf5 = pb.enum_name(self.settings, "snapshot_format") == "HDF5"
        return f"{self.prefix}_iter_{iteration}.{kind}{'.h5' * as_hdf5}"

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
