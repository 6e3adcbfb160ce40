"""Caffe's random stream: one Mersenne Twister, turned into numbers the way Caffe does it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb

_WORDS = np.float32(2**32)
_KEY_WORDS = 624
_FEISTEL_ROUNDS = 8
_MOST_REDRAWN_WORDS = 2**20

Item = TypeVar("Item")
Mark = tuple[Any, int]
"""A state of the twister, and the number of words drawn since."""


class RandomStream:
    def __init__(self, seed: int | None = None) -> None:
        self._twister = np.random.RandomState(seed)
        self._anchor: Any = None
        """The twister's state `_drawn` words ago. Copying it for each `mark` would be slow."""
        self._drawn = 0

    def seed(self, seed: int) -> None:
        self._twister.seed(seed % 2**32)
        self._anchor = None

    def words(self, count: int) -> NDArray[np.uint32]:
        self._drawn += count
        return self._twister.randint(0, 2**32, count, np.uint32)

    def word(self) -> int:
        return int(self.words(1)[0])

    def peek(self) -> int:
        """The next word, without taking it: a seed that leaves Caffe's later draws as they are."""
        return deepcopy(self).word()

    def spawn(self) -> "RandomStream":
        """A stream of its own for a data layer, seeded with the next word."""
        return RandomStream(self.word())

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        """Fisher and Yates's shuffle from the back, with each place drawn as Boost draws it."""
        result = list(items)
        words = chain(self.words(max(0, len(result) - 1)).tolist(), iter(self.word, None))
        for last in range(len(result) - 1, 0, -1):
            words_per_place = 2**32 // (last + 1)
            while (chosen := next(words) // words_per_place) > last:
                pass
            result[last], result[chosen] = result[chosen], result[last]
        return result

    def uniform(self, count: int, low: float, high: float) -> NDArray[np.float32]:
        """Both ends included."""
        start, end = np.float32(low), np.nextafter(np.float32(high), np.float32(np.inf))
        fractions = self.words(count).astype(np.float32) / _WORDS
        values: NDArray[np.float32] = fractions * (end - start) + start
        # Rounding can land on `end`. Such a draw is dropped, which shifts all the later ones.
        if len(kept := values[values < end]) < count:
            return np.concatenate([kept, self.uniform(count - len(kept), low, high)])
        return values

    def gaussian(self, count: int, mean: float, std: float) -> NDArray[np.float32]:
        """Caffe's distribution, but not its numbers: those depend on its version of Boost."""
        self._anchor = None  # How many words this takes is not known.
        # NumPy draws in pairs, and would keep an odd one where no snapshot saves it.
        return self._twister.normal(mean, std, count + count % 2)[:count].astype(np.float32)

    def bernoulli(self, count: int, probability: float) -> NDArray[np.bool_]:
        if probability == 0:
            return np.zeros(count, np.bool_)
        return self.words(count).astype(np.float32) <= np.float32(probability) * _WORDS

    def mark(self) -> Mark:
        """The present place, for `rewind`. Unlike `save`, it seldom has to copy the state."""
        if self._anchor is None or self._drawn > _MOST_REDRAWN_WORDS:
            self._anchor, self._drawn = self._twister.get_state(legacy=False), 0
        return self._anchor, self._drawn

    def rewind(self, mark: Mark) -> None:
        self._anchor, self._drawn = mark[0], 0
        self._twister.set_state(self._anchor)
        self.words(mark[1])

    def save(self) -> pb.RandomStreamState:
        state = self._twister.get_state(legacy=False)["state"]
        return pb.RandomStreamState(key=state["key"].tolist(), position=state["pos"])

    def restore(self, saved: pb.RandomStreamState) -> None:
        if len(saved.key) != _KEY_WORDS or saved.position > _KEY_WORDS or not any(saved.key):
            raise FileError("the saved random stream is damaged")
        key = np.array(saved.key, np.uint32)
        self._twister.set_state(("MT19937", key, saved.position, 0, 0.0))
        self._anchor = None


_PROCESS_STREAM = RandomStream()
_private: ContextVar[RandomStream | None] = ContextVar("private_stream", default=None)


class _CurrentStream:
    def __getattr__(self, name: str) -> Any:
        return getattr(_private.get() or _PROCESS_STREAM, name)


STREAM = cast(RandomStream, _CurrentStream())


@contextmanager
def private_stream() -> Iterator[None]:
    """Gives this thread a STREAM of its own, so that its draws do not move a training run's."""
    token = _private.set(RandomStream(0))
    try:
        yield
    finally:
        _private.reset(token)


def set_random_seed(seed: int) -> None:
    """Restarts the stream that fillers, Dropout and data layers draw from."""
    STREAM.seed(seed)


def permute(indices: NDArray[np.int64], size: int, key: Sequence[int]) -> NDArray[np.int64]:
    """Some entries of the permutation of range(size) that `key` picks, without the others.

    A Feistel network permutes the numbers of an even count of bits. It is applied again to any
    result of `size` or more, which keeps it a permutation.
    """
    half = max(1, ((size - 1).bit_length() + 1) // 2)
    round_keys = np.random.SeedSequence(list(key)).generate_state(_FEISTEL_ROUNDS, np.uint64)
    result, pending = indices.astype(np.uint64), np.ones(len(indices), np.bool_)
    while pending.any():
        left, right = np.divmod(result[pending], np.uint64(2**half))
        for round_key in round_keys:
            mixed = (right + round_key) * np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / the golden ratio.
            mixed = (mixed ^ (mixed >> 32)) * np.uint64(0x9E3779B97F4A7C15)
            left, right = right, left ^ (mixed >> (64 - half))
        result[pending] = left << half | right
        pending = result >= size
    return result.astype(np.int64)
