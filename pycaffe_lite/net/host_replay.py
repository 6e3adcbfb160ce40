"""Repeating a stretch of layers on the CPU from a list of its kernels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pycaffe_lite import backends
from pycaffe_lite.backends.threads import get_num_threads
from pycaffe_lite.core import Array
from pycaffe_lite.core.memory_use import HostUse
from pycaffe_lite.core.storage import Placement, Storage

_MOST_RECORDINGS = 12
"""Layers in place pass their arrays round, so the same start comes back only after a few steps."""


class _Recording(NamedTuple):
    calls: Sequence[Callable[[], object]]
    moves: Sequence[tuple[Storage, Placement]]
    start: Sequence[Placement]
    """Kept so that its arrays' identities stay theirs."""

    def move_arrays(self) -> None:
        for storage, placement in self.moves:
            storage.place(placement)


class HostReplay:
    """Does `work`, which must launch the same kernels for as long as `state` stays equal."""

    def __init__(
        self, work: Callable[[], object], state: Callable[[], object], workspace: dict[str, Array]
    ) -> None:
        self._work, self._state, self._workspace = work, state, workspace
        self._known_state: object = None
        self._use = HostUse()
        self._written: list[Storage] = []
        self._recordings: dict[object, _Recording] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy of a net has other memory, and so starts afresh."""
        return HostReplay, (self._work, self._state, self._workspace)

    def __call__(self) -> float:
        if (state := (get_num_threads(), self._state())) != self._known_state:
            self._known_state, self._use, self._recordings = state, HostUse(), {}
        start = self._use.placements()
        key = tuple([(id(array), id(spare), *rest) for array, spare, *rest in start])
        if recording := self._recordings.get(key):
            for storage in self._written:
                storage.edition = object()
            for call in recording.calls:
                call()
            try:
                recording.move_arrays()
            except BaseException:  # Ctrl-C half-way would leave two blobs with one array.
                recording.move_arrays()
                raise
        else:
            self._record(key, start)
        return 0.0

    def _record(self, key: object, start: Sequence[Placement]) -> None:
        with HostUse() as use:
            calls = backends.current().run_noted(self._work, self._workspace)
        if list(use.storages.items()) != list(self._use.storages.items()):
            self._use, self._recordings = use, {}
            self._written = [storage for storage, is_written in use.storages.items() if is_written]
        elif len(self._recordings) < _MOST_RECORDINGS and all(x.is_on_host_alone for x in start):
            ends = zip(use.storages, start, use.placements(), strict=True)
            moves = [(storage, end) for storage, old, end in ends if not end.is_same(old)]
            self._recordings[key] = _Recording(calls, moves, start)
