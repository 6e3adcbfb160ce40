"""Finding, reading and writing files. What we write appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pycaffe_lite.errors import FileError

StrPath = str | os.PathLike[str]
AnyPath = StrPath | bytes
"""Scripts from the days of Python 2 often encode a path before they give it to pycaffe."""

# Protobuf's own limit on a message.
MAX_FILE_BYTES = 2**31 - 1


def locate(name: StrPath, named_in: Path | None) -> Path:
    """Finds a path from a prototxt: in the working folder, then beside the file that names it."""
    if not os.fspath(name):
        raise FileError("a path is empty")
    places = [Path(name)] if named_in is None else [Path(name), named_in.parent / name]
    with reporting("find", name):
        for place in places:
            if place.exists():
                return place
    tried = " or ".join(dict.fromkeys(str(place.absolute()) for place in places))
    raise FileError(f"cannot find '{name}': there is no {tried}")


@contextmanager
def reporting(action: str, path: StrPath) -> Iterator[None]:
    """Turns the operating system's errors into a FileError that names the path."""
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {action} {path}: {error.strerror or error}") from error


def read_bytes(path: StrPath, limit: int = MAX_FILE_BYTES) -> bytes:
    with reporting("read", path):
        if (size := Path(path).stat().st_size) > limit:
            raise FileError(f"{path} has {size:,} bytes; the limit for such a file is {limit:,}")
        return Path(path).read_bytes()


def read_text(path: StrPath, limit: int = MAX_FILE_BYTES) -> str:
    return read_bytes(path, limit).decode("utf-8-sig", "surrogateescape")


@contextmanager
def staged(path: StrPath) -> Iterator[Path]:
    """Gives a draft path for a file or folder, which takes `path`'s place if the block succeeds."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with reporting("write", path):
            if Path(path).exists() and not (target.is_file() or target.is_dir()):
                raise FileError(f"cannot write {path}: it is a device or a pipe, not a file")
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            if draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
                with suppress(OSError):  # A private file stays private.
                    shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()


def write_bytes(path: StrPath, content: bytes) -> None:
    with staged(path) as draft:
        draft.write_bytes(content)


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath]) -> None:
    for source in inputs:
        with suppress(OSError):
            if Path(output).samefile(source):
                raise FileError(f"the output {output} is also an input; choose another name")


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise FileError(f"{path} already exists; remove it or choose another place")
