"""Caffe's random stream: one Mersenne Twister, turned into numbers the way Caffe does it."""

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb

_WORDS = np.float32(2**32)
_KEY_WORDS = 624


class RandomStream:
    def __init__(self, seed: int | None = None) -> None:
        self._twister = np.random.RandomState(seed)

    def seed(self, seed: int) -> None:
        self._twister.seed(seed % 2**32)

    def words(self, count: int) -> NDArray[np.uint32]:
        return self._twister.randint(0, 2**32, count, np.uint32)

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
        return self._twister.normal(mean, std, count).astype(np.float32)

    def bernoulli(self, count: int, probability: float) -> NDArray[np.bool_]:
        if probability == 0:
            return np.zeros(count, np.bool_)
        return self.words(count).astype(np.float32) <= np.float32(probability) * _WORDS

    def save(self) -> pb.RandomStreamState:
        state = self._twister.get_state(legacy=False)["state"]
        return pb.RandomStreamState(key=state["key"].tolist(), position=state["pos"])

    def restore(self, saved: pb.RandomStreamState) -> None:
        if len(saved.key) != _KEY_WORDS or saved.position > _KEY_WORDS or not any(saved.key):
            raise FileError("the saved random stream is damaged")
        key = np.array(saved.key, np.uint32)
        self._twister.set_state(("MT19937", key, saved.position, 0, 0.0))


STREAM = RandomStream()


def set_random_seed(seed: int) -> None:
    """Restarts the stream that fillers, Dropout and data layers draw from."""
    STREAM.seed(seed)
