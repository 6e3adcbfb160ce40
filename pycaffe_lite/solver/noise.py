"""`weight_noise`: taking each gradient at weights that are a little off."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.net.parameters import Parameter


@contextmanager
def noisy_weights(parameters: Sequence[Parameter], size: float) -> Iterator[None]:
    """Meanwhile, each weight that learns is 1 + size or 1 − size times itself, at random."""
    buffers = [p.blob.values for p in parameters if p.is_learning_weight] if size else []
    originals = [buffer.read(-1).copy() for buffer in buffers]
    try:
        for buffer in buffers:
            # One bit for each weight: a normal draw would cost more than a small net's passes.
            bits = np.unpackbits(STREAM.words(-(-buffer.count // 32)).view(np.uint8))
            factors = backends.current().xp.asarray(bits[: buffer.count]) * np.float32(2 * size)
            factors += 1 - size
            buffer.update(-1)[...] *= factors
        yield
    finally:
        for buffer, original in zip(buffers, originals, strict=True):
            buffer.write(-1)[...] = original
