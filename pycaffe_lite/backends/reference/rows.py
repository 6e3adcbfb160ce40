"""The gradient of picking rows by an index."""

from pycaffe_lite.backends.arrays import Array, Arrays


class RowKernels(Arrays):
    def add_rows(self, target: Array, rows: Array, source: Array) -> None:
        """target[rows[k]] += source[k] for each k. Rows may repeat."""
        self.xp.add.at(target, rows, source)
