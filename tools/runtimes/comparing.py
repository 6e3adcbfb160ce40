"""How far a runtime's output is from the expected one."""

import numpy as np

from pycaffe_lite.net.comparing import relative_error


def error_of(found: np.ndarray, expected: np.ndarray) -> float:
    """Axes of size 1 do not count, as ncnn drops the batch."""
    if expected.shape[:2] + expected.shape[3:] != (1, 1, 7):
        return relative_error(found.squeeze(), expected.squeeze())
    # Detections. OpenCV 4 pads them with zeros, and rounding may swap two all but equal scores.
    found, expected = found.reshape(-1, 7), expected[expected[..., 2] > 0]
    if len(found) != len(expected) or not len(found):
        return np.inf
    nearest = abs(found[:, None] - expected).max(axis=2).argmin(axis=0)
    parts = (slice(2), 2, slice(3, 7))  # So that a class's number hides no error in a score.
    return max(relative_error(found[nearest, part], expected[:, part]) for part in parts)
