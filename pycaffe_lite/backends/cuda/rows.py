"""Adding to rows that an index picks. CuPy's `add.at` adds in whatever order threads arrive."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching


class CudaRows(Launching):
    def add_rows(self, target: Array, rows: Array, source: Array) -> None:
        if source.size:
            order, width = self.xp.argsort(rows, kind="stable"), source.size // len(rows)
            self.launch("add_rows", source.size, target, rows, order, source, len(rows), width)
