"""Tables as plain lines, which no name from a user's file can turn into markup."""

from collections.abc import Iterator, Sequence

from pycaffe_lite.logs import printable


def table(rows: Sequence[Sequence[str]], text_columns: int) -> Iterator[str]:
    """The first columns are aligned left, and the rest, which hold numbers, right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        aligned = (
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "".join(f"  {cell}" for cell in aligned).rstrip()
