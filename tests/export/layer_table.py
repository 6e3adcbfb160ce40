"""Writes the manual's table of BVLC's layers: python -m tests.export.layer_table"""

import inspect

from pycaffe_lite.core.registry import BVLC, meanings_of
from pycaffe_lite.export.registry import LOWERINGS
from tests.support import ROOT

PAGE = ROOT / "docs/opencv.md"
HEADER = "| Layer | Note |\n|---|---|\n"


def updated(page):
    """The table ends the page."""
    ours = {n: f for n, f in LOWERINGS.items() if BVLC in meanings_of(n)}
    notes = {name: (inspect.getdoc(ours[name]) or "").partition("\n")[0] for name in sorted(ours)}
    rows = (f"| {name} | {note.removesuffix('.')} |\n" for name, note in notes.items())
    return page[: page.index(HEADER)] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
