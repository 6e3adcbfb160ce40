"""Follows a page of the manual as a reader would: saves its listings, and types its commands."""

import re
import shlex
from glob import glob

import pytest

from tests.support import ROOT, write

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_NUMBER = r"(?<![\w#'])(\d[\d,]*(?<!,)(?:\.\d+)?(?:e[-+]\d+)?%?)"
"""A measured figure. One in quotes or in a name has to match exactly."""


def follow(page, execute):
    """`execute` runs a command's words and returns its output, which must have the page's lines."""
    for language, text in _BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if named := re.match(r"# (\S+\.\w+)\n", text):
            write(named[1], text)
        for step in re.split(r"(?m)^\$ ", text)[1:] if language == "console" else ():
            command, *shown = step.replace("\\\n", "").splitlines()
            words = [x for word in shlex.split(command) for x in _expanded(word)]
            _assert_shows(execute(words), shown)


def _expanded(word):
    return sorted(glob(word)) if "*" in word else [word]  # noqa: PTH207


def _assert_shows(output, shown):
    rest = re.sub(r"[ \t]+", " ", output)
    for line in shown:
        if line != "...":
            parts = re.split(_NUMBER, " ".join(line.split()))
            pattern = _NUMBER.join(map(re.escape, parts[::2]))
            near = (x for x in re.finditer(pattern, rest) if _are_near(x.groups(), parts[1::2]))
            found = next(near, None)
            assert found, f"{line!r} is not in:\n{rest[-3000:]}"
            rest = rest[found.end() :]


def _are_near(found, shown):
    """Another processor rounds differently, and so trains as another seed would."""
    return all(
        _value(x) == pytest.approx(_value(y), abs=0.03 if "." in y else _value(y) // 5)
        for x, y in zip(found, shown, strict=True)
    )


def _value(number):
    return float(number.replace(",", "").removesuffix("%")) / (100 if "%" in number else 1)
