"""Keeping the snapshots that another run left under our names."""

import filecmp
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from pycaffe_lite.files import FileKeptError, move, reporting


class EarlierRuns:
    def __init__(self, may_overwrite: Callable[[], bool]) -> None:
        self._may_overwrite = may_overwrite
        self._own: set[tuple[int, ...]] = set()
        self._folders: dict[str, Path] = {}

    def claim(self, files: Iterable[Path]) -> None:
        """Notes the files that this run has just written, which it may overwrite freely."""
        self._own = set(map(_identity, files))

    def begin_anew(self) -> None:
        """After going back to a state, what was written since is another run's."""
        self._own, self._folders = set(), {}

    def make_room(
        self, prefix: str, warn: Callable[[str], None], drafts: Mapping[Path, Path]
    ) -> None:
        """Moves aside the files that the `drafts` would replace, unless nothing would be lost.

        They go to a new folder and keep their names, by which the state finds its weights.
        """
        present = [file for file in drafts if file.is_file()]
        with reporting("move aside the earlier snapshots at", prefix, FileKeptError):
            if self._may_overwrite() or all(
                _identity(file) in self._own or filecmp.cmp(file, drafts[file], shallow=False)
                for file in present
            ):
                return
            folder = self._folders.get(prefix)
            if not (folder and folder.is_dir()) or any((folder / f.name).exists() for f in drafts):
                folder = self._folders[prefix] = _new_folder(prefix)
            with ExitStack() as undoing:  # Both go, or neither.
                undoing.callback(_remove_if_empty, folder)
                for file in present:
                    move(source := Path(os.path.realpath(file)), folder / file.name)
                    undoing.callback(move, folder / file.name, source)
                undoing.pop_all()
        moved = " and ".join(sorted(str(folder / file.name) for file in present))
        warn(f"Moved an earlier run's snapshot to {moved}")


def _identity(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _new_folder(prefix: str) -> Path:
    names = (Path(f"{prefix}_earlier_{number}") for number in count(1))
    (folder := next(name for name in names if not os.path.lexists(name))).mkdir()
    return folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
