"""The memory behind a blob, and the record of where and in what order its fresh copy lies."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from functools import partial
from math import prod
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import Array, Shape, aligned_zeros, channels_last_view

OBSERVER: ContextVar[Callable[["Storage", bool, bool, bool], None] | None] = ContextVar(
    "observer", default=None
)
"""Is told of each use of a storage: whether it is on the device, and its `keep` and `dirty`."""


class Placement(NamedTuple):
    """Where and how a storage's elements lie on the host."""

    array: Array
    spare: Array | None
    channels_last: Shape | None
    pinned: bool
    copies: int

    @property
    def is_on_host_alone(self) -> bool:
        return self.array is not None and self.copies == 1

    def is_same(self, other: "Placement") -> bool:
        return self.array is other.array and self.spare is other.spare and self[2:] == other[2:]


class Storage:
    """A flat array that starts as zeros, and is replaced only when it has to grow."""

    def __init__(self, dtype: DTypeLike | None = None) -> None:
        self.dtype = dtype
        self.pinned = False
        """Python holds the host array, so it must stay in place and in Caffe's order."""
        self.channels_last: Shape | None = None
        """The shape that the elements are stored channels-last for. None is Caffe's order."""
        self.watchers: set[Callable[[], None]] = set()
        """Each is called once, just before the host array is next handed out for writing."""
        self.edition = object()
        """Is replaced whenever the elements may change, except through a view that Python holds."""
        self.owed_by: Callable[[Storage], None] | None = None
        """Set while the elements are left out. A call to it supplies them."""
        self.may_be_freed = True
        """False once another blob shares it, or it has had to be refilled."""
        self._lent: Callable[[], Array | None] = _nothing
        self._capacity = -1
        self._copies: dict[bool, Array] = {}  # By whether they are on the device.
        self._fresh: set[bool] = set()
        self._spare: Array | None = None

    @classmethod
    def over(cls, array: Array) -> Self:
        """Uses the memory of a host array, which is channels-last or in Caffe's order."""
        storage = cls()
        storage._capacity = array.size
        storage._copies, storage._fresh = {False: array.ravel("K")}, {False}
        storage.channels_last = None if array.flags.c_contiguous else array.shape
        return storage

    def __getstate__(self) -> dict[str, object]:
        self.catch_up()
        return {**self.__dict__, "_lent": _nothing}

    def reserve(self, count: int) -> None:
        """Makes room, losing the contents if it has to grow. Memory is taken on first use."""
        if count > self._capacity:
            self._capacity = count
            self.release()

    def release(self) -> None:
        """Gives the memory up. The elements are zeros again."""
        self._copies, self._fresh, self._spare = {}, set(), None
        self.pinned, self.channels_last = False, None
        self.edition, self._lent, self.owed_by = object(), _nothing, None

    @property
    def has_memory(self) -> bool:
        return bool(self._copies)

    @property
    def is_blank(self) -> bool:
        """Whether the elements are still the zeros that they start as."""
        return not (self._copies or self.owed_by)

    @property
    def is_fresh_on_host(self) -> bool:
        return False in self._fresh

    @property
    def is_held(self) -> bool:
        """Whether Python still has a view of what `lend` gave it."""
        return self._lent() is not None

    def lend(self, count: int) -> Array:
        """The elements on the host, for Python to keep."""
        self.flat(count, keep=True, dirty=True, host=True)
        self.pinned = True
        if (lent := self._lent()) is None:
            # Every view of this array keeps it alive, and our own views do not.
            lent = np.asarray(memoryview(self._copies[False]))
            self._lent = weakref.ref(lent)
        return lent[:count]

    def bits(self) -> Array:
        """The host's copy, in a form in which NaN equals itself."""
        self.catch_up()
        return self._copies[False].view(np.int32)

    def catch_up(self) -> None:
        if self.owed_by:
            self.owed_by(self)

    def receive(self, values: Array) -> None:
        """Sets the elements from a host array, which is channels-last or in Caffe's order."""
        self.owed_by = None
        flat = self.flat(values.size, keep=False, dirty=True, host=True)
        is_turned = not (values.flags.c_contiguous or self.pinned)
        self.channels_last = values.shape if is_turned else None
        target = channels_last_view(flat, values.shape) if is_turned else flat.reshape(values.shape)
        if target.strides == values.strides:
            target[...] = values
        else:
            backends.current().copy(values, target)

    def free_until_needed(self, shape: Shape, refill: Callable[[Array], None]) -> None:
        """Gives the memory up, if nobody else uses it. `refill` can write the elements again."""
        if self.may_be_freed and not (self.is_held or self.watchers) and len(self._copies) == 1:
            self.may_be_freed, self.owed_by = (
                False,
                partial(Storage._refill, shape=shape, refill=refill),
            )
            self._fresh, self._copies = set(), {}

    def _refill(self, shape: Shape, refill: Callable[[Array], None]) -> None:
        elements = aligned_zeros(self._capacity, np.float32)
        refill(elements[: prod(shape)].reshape(shape))
        self._copies, self._fresh, self.owed_by = {False: elements}, {False}, None

    def watch(self, watcher: Callable[[], None]) -> None:
        """Calls it before Python can next change the elements: at once, if Python holds them."""
        if self.pinned and self.is_fresh_on_host:
            watcher()
        else:
            self.watchers.add(watcher)

    def call_watchers(self) -> None:
        while self.watchers:
            self.watchers.pop()()

    def flat(self, count: int, *, keep: bool, dirty: bool, host: bool = False) -> Array:
        """The elements, where the backend computes or on the `host`.

        `keep` asks for their present values; `dirty` says that they are about to change.
        """
        ops = backends.current()
        side = ops.on_device and not host
        if count > self._capacity:
            self.reserve(count)
        if side not in self._fresh:
            self.catch_up()  # Another thread may just have freed it.
        if side not in self._fresh:
            if side not in self._copies:
                allocate = ops.xp.zeros if side else aligned_zeros
                self._copies[side] = allocate(self._capacity, self.dtype or ops.dtype)
            if keep and self._fresh:
                source = self._copies[not side]
                self._copies[side][...] = ops.xp.asarray(source) if side else source.get()
            self._fresh.add(side)
        if dirty:
            self._fresh, self.edition = {side}, object()
        if observe := OBSERVER.get():
            observe(self, side, keep, dirty)
        return self._copies[side][:count]

    def restore_order(self) -> None:
        """Puts the elements in Caffe's order. Only host arrays are ever out of it."""
        self.catch_up()
        if (shape := self.channels_last) is None:
            return
        source = self.flat(prod(shape), keep=True, dirty=True, host=True)
        if self._spare is None:
            self._spare = aligned_zeros(self._capacity, source.dtype)
        target = self._spare[: len(source)].reshape(shape)
        backends.current().copy(channels_last_view(source, shape), target)
        self._copies[False], self._spare = self._spare, self._copies[False]
        self.channels_last = None

    def placement(self) -> Placement:
        copies = self._copies
        return Placement(
            copies.get(False), self._spare, self.channels_last, self.pinned, len(copies)
        )

    def place(self, placement: Placement) -> None:
        """Repeats a `swap` of storages that are on the host alone, and that Python never held."""
        self._copies[False], self._spare, self.channels_last, *_ = placement
        self._capacity = len(placement.array)

    def swap(self, other: "Storage") -> None:
        self.catch_up()
        other.catch_up()
        if observe := OBSERVER.get():
            observe(self, False, True, True)
            observe(other, False, True, True)
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__


def _nothing() -> None:
    return None


class Buffer:
    """A blob's values or its gradients.

    `read`, `write` and `update` say which copies go stale. They give a view in Caffe's element
    order, with the blob's shape unless another is asked for. The `_any` forms give Caffe's axes
    in whatever memory order is cheapest: such a view must not be reshaped.
    """

    def __init__(self, dtype: DTypeLike | None = None) -> None:
        self.storage = Storage(dtype)
        self.shape: Shape = (0,)
        self.count = 0

    def shaped(self, shape: Shape) -> "Buffer":
        """The same memory under another shape with as many elements."""
        if shape == self.shape:
            return self
        view = copy(self)
        view.shape = shape
        return view

    def read(self, *shape: int) -> Array:
        self.storage.restore_order()
        return self.storage.flat(self.count, keep=True, dirty=False).reshape(shape or self.shape)

    def write(self, *shape: int) -> Array:
        """The caller must set every element."""
        self.storage.channels_last = self.storage.owed_by = None
        return self.storage.flat(self.count, keep=False, dirty=True).reshape(shape or self.shape)

    def update(self, *shape: int) -> Array:
        self.storage.restore_order()
        return self.storage.flat(self.count, keep=True, dirty=True).reshape(shape or self.shape)

    def read_any(self) -> Array:
        self.storage.catch_up()
        if self.storage.channels_last != self.shape or backends.current().on_device:
            return self.read()
        return channels_last_view(self.storage.flat(self.count, keep=True, dirty=False), self.shape)

    def update_any(self) -> Array:
        return self.write_any(like=self.read_any())

    def write_any(self, like: Array | None = None) -> Array:
        """In the memory order of `like` or, without one, in that which the backend prefers."""
        view, shape = self.write(), self.shape
        ops = backends.current()
        wanted = ops.prefers_channels_last if like is None else not like.flags.c_contiguous
        orders_differ = len(shape) > 2 and 1 < shape[1] < prod(shape[1:])
        if self.storage.pinned or ops.on_device or not (wanted and orders_differ):
            return view
        self.storage.channels_last = shape
        return channels_last_view(view.reshape(-1), shape)

    def read_on_host(self) -> Array:
        """A NumPy view to read now and then drop."""
        self.storage.restore_order()
        return self.storage.flat(self.count, keep=True, dirty=False, host=True).reshape(self.shape)

    def write_on_host(self) -> Array:
        self.storage.call_watchers()
        self.storage.channels_last = self.storage.owed_by = None
        return self.storage.flat(self.count, keep=False, dirty=True, host=True).reshape(self.shape)

    def assign(self, values: Array) -> None:
        """Sets every element from a NumPy array with as many."""
        self.write_on_host()[...] = values.reshape(self.shape)

    def expose(self) -> Array:
        """A NumPy view that Python may keep, and write through at any time."""
        self.storage.call_watchers()
        self.storage.restore_order()
        return self.storage.lend(self.count).reshape(self.shape)

    def take(self, source: "Buffer") -> None:
        """Takes over the contents of a buffer of the same shape, leaving it with anything."""
        # On a device, recordings rely on memory that stays in place.
        if self.storage.pinned or source.storage.pinned or backends.current().on_device:
            self.copy(source)
        else:
            self.storage.swap(source.storage)

    def copy(self, source: "Buffer") -> None:
        contents = source.read_any()
        backends.current().copy(contents, self.write_any(like=contents))

    def share(self, owner: "Buffer") -> None:
        self.storage, owner.storage.may_be_freed = owner.storage, False

    def free_until_needed(self, refill: Callable[[Array], None]) -> None:
        self.storage.free_until_needed(self.shape, refill)
