"""The memory that some work uses. A recording of it bypasses `Storage`, so these stand in."""

from typing import Self

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.storage import OBSERVER, Placement, Storage


class _Use:
    """Observes the work inside `with`."""

    def __enter__(self) -> Self:
        self._token = OBSERVER.set(self.note)
        return self

    def __exit__(self, *_: object) -> None:
        OBSERVER.reset(self._token)

    def note(self, storage: Storage, on_device: bool, keep: bool, dirty: bool) -> None:
        raise NotImplementedError


class HostUse(_Use):
    """On the host, blobs trade arrays and change their order, so a recording suits one start."""

    def __init__(self) -> None:
        self.storages: dict[Storage, bool] = {}
        """Each with whether it is written."""

    def note(self, storage: Storage, on_device: bool, keep: bool, dirty: bool) -> None:
        self.storages[storage] = dirty or self.storages.get(storage, False)

    def placements(self) -> list[Placement]:
        return [storage.placement() for storage in self.storages]


class DeviceUse(_Use):
    """Keeps the copies on the host and on the device in step."""

    def __init__(self) -> None:
        self.touched_host = False
        self._arrays: dict[Storage, Array] = {}
        self._inputs: list[Storage] = []
        self._outputs: set[Storage] = set()

    def note(self, storage: Storage, on_device: bool, keep: bool, dirty: bool) -> None:
        if not on_device:
            self.touched_host = True
            return
        if keep and storage not in self._arrays:
            self._inputs.append(storage)
        if dirty:
            self._outputs.add(storage)
        self._arrays[storage] = storage._copies[True]

    def has_moved(self) -> bool:
        return any(s._copies.get(True) is not array for s, array in self._arrays.items())

    def send_inputs(self) -> None:
        for storage in self._inputs:
            if storage.owed_by or True not in storage._fresh:
                storage.restore_order()
                storage.flat(0, keep=True, dirty=False)

    def mark_outputs(self) -> None:
        for storage in self._outputs:
            storage._fresh, storage.channels_last = {True}, None
            storage.edition, storage.owed_by = object(), None
