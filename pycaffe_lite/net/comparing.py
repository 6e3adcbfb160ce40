"""The test that an exported or a shrunk net must pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
"""On `relative_error`."""


def relative_error(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference, relative to the largest expected value. It is never NaN."""
    scale = max(float(np.abs(expected).max(initial=0)), float(np.finfo(np.float32).tiny))
    return largest_difference(found, expected) / scale if np.isfinite(scale) else np.inf


def largest_difference(found: NDArray[Any], expected: NDArray[Any]) -> float:
    if found.shape != expected.shape:
        return np.inf
    with np.errstate(all="ignore"):
        largest = float(np.abs(found - expected).max(initial=0))
    return largest if np.isfinite(largest) else np.inf
