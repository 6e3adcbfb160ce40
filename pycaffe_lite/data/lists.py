"""Text files that name other files."""

import os
from collections.abc import Iterator
from pathlib import Path

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, read_text, reporting

_LARGEST_INT = 2**31 - 1


def numbered_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without the spaces around them."""
    text = read_text(path)
    if "\0" in text:
        raise FileError(f"{path} is not a text file in UTF-8")
    if not text or text.isspace():
        raise FileError(f"{path} is empty")
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return ((number, line) for number, line in lines if line)


def place(path: StrPath, line: int) -> str:
    return f"{path}, line {line}"


def whole_number(text: str) -> int | None:
    """It may be written as 3.0 or 3e0, as spreadsheets and NumPy do."""
    try:
        value = float(text)
    except ValueError:
        return None
    return int(value) if value.is_integer() and abs(value) <= _LARGEST_INT else None


class Finder:
    """Finds the files that a list names, even after the working folder has changed.

    A name follows `root` directly, as in Caffe, or after a slash. The result is looked for in the
    working folder, then beside `named_in`.
    """

    def __init__(self, named_in: Path | None, root: StrPath = "") -> None:
        self._folders = [Path.cwd(), *([named_in.absolute().parent] if named_in else [])]
        root = os.fspath(root)
        self._prefixes = [root, f"{root}/"] if root else [""]

    def __call__(self, name: str) -> Path:
        spellings = dict.fromkeys([name, name.replace("\\", "/")])
        with reporting("find", name):
            for folder in self._folders:
                for prefix in self._prefixes:
                    for spelling in spellings:
                        if (path := folder / (prefix + spelling)).is_file():
                            return path
        tried = dict.fromkeys(str(folder / (self._prefixes[-1] + name)) for folder in self._folders)
        raise FileError(f"cannot find {name!r}: there is no file {' or '.join(map(repr, tried))}")
