"""The true objects of a batch: the label blob, whose rows AnnotatedData writes."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.core import Array, Blob, NetError

IMAGE, LABEL, INSTANCE, BOX, DIFFICULT = 0, 1, 2, slice(3, 7), 7
"""The columns. A box is (x1, y1, x2, y2), in fractions of its image."""
COLUMNS = 8


def write_objects(blob: Blob, images: Sequence[Array]) -> None:
    """From each image's rows. A batch with no object has one row of −1."""
    rows = np.concatenate(images)
    rows[:, IMAGE] = np.repeat(np.arange(len(images)), list(map(len, images)))
    blob.reshape(1, 1, max(1, len(rows)), COLUMNS)
    blob.values.assign(rows if len(rows) else np.full(COLUMNS, -1))


def check_rows(blob: Blob, kind: str, columns: int) -> None:
    if len(blob.shape) != 4 or blob.shape[:2] != (1, 1) or blob.width != columns:
        raise NetError(f"the {kind} must have shape (1, 1, rows, {columns}), not {blob.shape}")


def read_objects(blob: Blob, background: int) -> Array:
    """Without the rows that are only filling."""
    rows = blob.values.read_on_host().reshape(-1)[: blob.height * COLUMNS].reshape(-1, COLUMNS)
    rows = rows[rows[:, IMAGE] != -1]
    rows[:, :INSTANCE] = np.trunc(rows[:, :INSTANCE])
    if not np.isfinite(rows).all():
        raise NetError("the labels hold a number that is not finite")
    if len(wrong := rows[rows[:, LABEL] == background]):
        raise NetError(
            f"image {wrong[0, IMAGE]:g} of the batch has a box with the background's label, "
            f"{background}; objects need other labels"
        )
    return rows
