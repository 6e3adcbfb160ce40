"""Checking an LMDB's tree just ahead of its readers.

At a damaged page the library may abort the process, or pass over records without a word. Its own
verifier reads the whole file first, which is too slow for a large database.
"""

import os
import struct
import weakref
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pycaffe_lite.errors import FileError

_MAGIC = struct.pack("=I", 0xBEEFC0DE)
_META = struct.Struct("=72x6xH24xQQ8xQ")
"""The tree's depth, records and root, and the transaction that wrote them."""
_NODE = struct.Struct("=IHH")
"""A child's page or a value's size, flags, and the key's size."""
_PAGE_NUMBER = struct.Struct("=Q")
_BRANCH, _LEAF = 1, 2
_VALUE_ELSEWHERE, _SUB_DATABASE = 1, 2
_MAX_DEPTH = 32
SUB_DATABASE_BYTES = 48
"""The size of the entry that stands for a named database among the records."""


class PageCheck:
    """Each page is checked once, so only the first round through the records pays."""

    def __init__(self, file: Path, page_size: int, transaction: int) -> None:
        self._tree = _Tree(file, page_size)
        self._leaves = self._tree.leaves(transaction)
        self._made_for = os.getpid(), transaction
        self._last_keys: list[bytes] = []
        self._damage = ""

    def check_ahead(self, start: bytes, count: int, transaction: int) -> None:
        """Checks the pages that a read of `count` records from the key `start` will touch."""
        if self._tree.has_shrunk():  # LMDB never does that, but copying over the file does.
            raise FileError("it has been cut short since it was opened")
        # Stop checking after a write, which reuses pages, and in a fork, which shares our file.
        if (os.getpid(), transaction) != self._made_for:
            return
        keys = self._last_keys
        while len(keys) <= count or keys[-1 - count] < start:
            if self._damage:
                raise FileError(self._damage)
            try:
                keys[:] = keys[-count:] + next(self._leaves)
            except StopIteration:
                return
            except FileError as error:
                self._damage = str(error)

    def check_all(self) -> None:
        for _ in self._leaves:
            pass


class _Tree:
    def __init__(self, file: Path, page_size: int) -> None:
        self._file, self._page_size = file.open("rb", buffering=0), page_size
        weakref.finalize(self, self._file.close)
        self._file_size = os.fstat(self._file.fileno()).st_size
        # Version 1.0 of the format has a longer page header, counts offsets from its end, and pads
        # each key to an even size.
        self._header_size = 16 if self._page(0)[16:20] == _MAGIC else 24
        self._base, self._key_alignment = (0, 1) if self._header_size == 16 else (24, 2)
        self._header = struct.Struct(f"=Q{self._header_size - 14}xHH")

    def has_shrunk(self) -> bool:
        return os.fstat(self._file.fileno()).st_size < self._file_size

    def leaves(self, transaction: int) -> Iterator[list[bytes]]:
        """The keys of each leaf's records, in order."""
        metas = [_META.unpack_from(self._page(number), self._header_size) for number in (0, 1)]
        depth, records, root, written_by = metas[metas[1][-1] == transaction]
        if written_by > transaction:  # Another program has written since, so the tree is gone.
            return
        if depth > _MAX_DEPTH or (records and not depth):
            raise FileError("its first pages do not describe a tree")
        found = 0
        for keys, names in self._below(root, depth, b"", None) if depth else ():
            found += len(keys)
            yield [key for key in keys if key not in names] if names else keys
        if found != records:
            raise FileError(f"it has {found:,} of its {records:,} records")

    def _below(
        self, number: int, depth: int, low: bytes, high: bytes | None
    ) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The page's keys must be from `low` up to, but not including, `high`."""
        try:
            keys, children, names = self._nodes(number, _LEAF if depth == 1 else _BRANCH)
        except (struct.error, ValueError):
            raise FileError(f"page {number} is not a page of its tree") from None
        if children:
            keys[0] = low  # A branch's first key means nothing.
        bounded = keys if high is None else [*keys, high]
        if keys[0] < low or any(a >= b for a, b in pairwise(bounded)):
            raise FileError(f"the keys in page {number} are out of order")
        if not children:
            yield keys, names
        for child, first, following in zip(children, keys, [*keys[1:], high], strict=False):
            yield from self._below(child, depth - 1, first, following)

    def _nodes(self, number: int, kind: int) -> tuple[list[bytes], list[int], list[bytes]]:
        """Its keys, its children, and those of the keys that name sub-databases."""
        page = self._page(number)
        own_number, own_kind, end = self._header.unpack_from(page)
        count = (end + self._base - self._header_size) // 2
        if (own_number, own_kind) != (number, kind) or count < 1:
            raise ValueError
        keys, children, names = [], [], []
        for offset in struct.unpack_from(f"={count}H", page, self._header_size):
            size, flags, key_size = _NODE.unpack_from(page, offset + self._base)
            start = offset + self._base + _NODE.size
            keys.append(page[start : start + key_size])
            value_start = start + key_size + key_size % self._key_alignment
            if kind == _BRANCH:
                children.append(flags << 32 | size)
            elif flags == _VALUE_ELSEWHERE:
                (first,) = _PAGE_NUMBER.unpack_from(page, value_start)
                if first * self._page_size + self._header_size + size > self._file_size:
                    raise FileError(f"a value of page {number} lies past the end of the file")
            elif value_start + size > len(page):
                raise ValueError
            elif (flags, size) == (_SUB_DATABASE, SUB_DATABASE_BYTES):
                names.append(keys[-1])
            elif flags:
                raise ValueError
        return keys, children, names

    def _page(self, number: int) -> bytes:
        try:
            self._file.seek(number * self._page_size)
            return self._file.read(self._page_size)
        except (OSError, OverflowError):
            raise FileError(f"page {number} cannot be read") from None
