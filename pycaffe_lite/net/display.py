"""How a net looks in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape

from pycaffe_lite.net.node import Node


def layer_table(title: str, nodes: Sequence[Node], parameters: int) -> str:
    """`parameters` is the total, in which shared ones count once."""
    rows = [_row("th", ["layer", "type", "bottoms", "tops", "parameters"])]
    for node in nodes:
        layer = node.layer
        tops = zip(layer.spec.top, node.top, strict=False)
        shapes = ", ".join(f"{name} {blob.shape}" for name, blob in tops)
        count = sum(blob.count for blob in layer.blobs)
        cells = [layer.name, layer.type, ", ".join(layer.spec.bottom), shapes]
        rows.append(_row("td", [*cells, f"{count:,}" if count else ""]))
    rows.append(_row("th", ["total", "", "", "", f"{parameters:,}"]))
    # The classes keep a $ in a name from starting a formula.
    start = f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(title)}</caption>'
    return "\n".join([start, *rows, "</table>"])


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
