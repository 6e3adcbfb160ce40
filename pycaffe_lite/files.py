"""Finding, reading and writing files. What we write appears whole or not at all."""

import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from io import BufferedIOBase, BytesIO
from pathlib import Path

from pycaffe_lite.errors import FileError
from pycaffe_lite.limits import require_memory

StrPath = str | os.PathLike[str]
AnyPath = StrPath | bytes
"""Scripts from the days of Python 2 often encode a path before they give it to pycaffe."""

# Protobuf's own limit on a message.
MAX_FILE_BYTES = 2**31 - 1
_PIECE_BYTES = 2**20
_SECONDS_OF_SILENCE = 60
_CLAIM_SUFFIX = ".partial.lock"
_WAITS_FOR_A_READER = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8)
"""In seconds. Virus scanners and indexers let go of a file soon."""


class FileKeptError(FileError):
    """A file cannot be replaced, though its folder takes new ones."""


def locate(name: StrPath, named_in: Path | None) -> Path:
    """Finds a path from a prototxt: in the working folder, then beside the file that names it."""
    if not os.fspath(name):
        raise FileError("a path is empty")
    if "\ufffd" in os.fspath(name):
        name = as_path(as_bytes(os.fspath(name)))
    places = [Path(name)] if named_in is None else [Path(name), named_in.parent / name]
    with reporting("find", name):
        for place in places:
            if place.exists():
                return place
    tried = " or ".join(dict.fromkeys(str(place.absolute()) for place in places))
    raise FileError(f"cannot find '{name}': there is no {tried}")


@contextmanager
def reporting(action: str, path: StrPath, kind: type[FileError] = FileError) -> Iterator[None]:
    """Turns the operating system's errors into a FileError that names the path."""
    if "\0" in os.fspath(path):
        raise FileError(f"cannot {action} {os.fspath(path)!r}: a path holds no zero byte")
    try:
        yield
    except OSError as error:
        raise kind(f"cannot {action} {path}: {error.strerror or error}") from error


def read_bytes(path: StrPath, limit: int = MAX_FILE_BYTES) -> bytes:
    with reporting("read", path), Path(path).open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise FileError(f"{path} has {size:,} bytes; the limit for such a file is {limit:,}")
        require_memory(size, f"reading {path}", FileError)
        return file.read() if size else read_stream(file, limit, path)


def as_text(content: bytes) -> str:
    """Caffe's strings are any bytes. One that is not UTF-8 becomes U+FFFD and two hex digits."""
    text = content.decode(errors="surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: f"\ufffd{ord(byte[0]) % 256:02x}", text)


def as_bytes(text: str) -> bytes:
    """The reverse of `as_text`."""
    text = re.sub("\ufffd([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), text)
    return text.encode(errors="surrogateescape")


def as_path(stored: str | bytes) -> str:
    """A path out of a file. On Windows, `os.fsdecode` raises an error for one that is not UTF-8."""
    if isinstance(stored, str):
        return stored
    return stored.decode(sys.getfilesystemencoding(), "surrogateescape")


def download(url: str, limit: int = MAX_FILE_BYTES) -> bytes:
    from http.client import HTTPException  # These are slow to import.
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_SECONDS_OF_SILENCE) as response:
            return read_stream(response, limit, url)
    except (OSError, ValueError, HTTPException) as error:
        if isinstance(error, HTTPError):  # It holds the connection open.
            error.close()
        raise FileError(f"cannot read {url}: {error}") from None


def read_stream(stream: BufferedIOBase, limit: int, origin: StrPath) -> bytes:
    """For what does not tell its size beforehand, such as a pipe."""
    content = BytesIO()
    while piece := stream.read(_PIECE_BYTES):
        if content.tell() + len(piece) > limit:
            raise FileError(f"{origin} holds more than the {limit:,} bytes that it may")
        content.write(piece)
    return content.getvalue()


def read_text(path: StrPath, limit: int = MAX_FILE_BYTES) -> str:
    return read_bytes(path, limit).decode("utf-8-sig", "surrogateescape")


@contextmanager
def staged(path: StrPath) -> Iterator[Path]:
    """Gives a draft path for a file or folder, which takes `path`'s place if the block succeeds."""
    with reporting("write", path):
        target = Path(os.path.realpath(path))
        if Path(path).exists() and not (target.is_file() or target.is_dir()):
            raise FileError(f"cannot write {path}: it is a device or a pipe, not a file")
        refuse_protected(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(target.parent)
        with _new_draft(target.parent) as draft:
            try:
                yield draft
            except FileError as error:
                raise type(error)(str(error).replace(str(draft), str(path))) from None
            if draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
                with suppress(OSError):  # A private file stays private.
                    shutil.copymode(target, draft)
            move(draft, target)


def refuse_protected(path: StrPath) -> None:
    """Renaming would replace a read-only file. Root may write to one, but is refused too."""
    with suppress(OSError):
        if not (Path(path).stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise FileKeptError(f"cannot write {path}: it is write-protected")


def move(source: Path, target: Path) -> None:
    """On Windows, neither file may be open in another program, so this waits a little."""
    for seconds in (0, *_WAITS_FOR_A_READER):
        time.sleep(seconds)
        with suppress(PermissionError):
            source.replace(target)
            return
    held = target if target.exists() else source
    raise FileKeptError(f"cannot replace {held}: another program has it open, or it is not yours")


@contextmanager
def _new_draft(folder: Path) -> Iterator[Path]:
    """Beside a draft lies its claim: an empty file that is locked while the writer lives."""
    claim = folder / f".{secrets.token_hex(8)}{_CLAIM_SUFFIX}"
    try:
        with claim.open("xb") as held:
            _lock(held, wait=True)
            yield claim.with_suffix("")
    finally:
        _remove_draft(claim)
        _remove_claim(claim)


def _remove_abandoned_drafts(folder: Path) -> None:
    for claim in folder.glob(f".{'[0-9a-f]' * 16}{_CLAIM_SUFFIX}"):
        with suppress(OSError):
            with claim.open("rb+") as held:
                if not _lock(held, wait=False):
                    continue
                _remove_draft(claim)
            _remove_claim(claim)  # Only now, since Windows deletes no open file.


def _remove_draft(claim: Path) -> None:
    shutil.rmtree(draft := claim.with_suffix(""), ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


def _remove_claim(claim: Path) -> None:
    """If the draft could not be removed, its claim stays, so that a later write tries again."""
    with suppress(OSError):
        if not claim.with_suffix("").exists():
            claim.unlink()


def _lock(file: BufferedIOBase, *, wait: bool) -> bool:
    """False if another holds the lock, or if the file system has no locks."""
    with suppress(ImportError, OSError):
        try:
            fcntl = import_module("fcntl")
        except ImportError:
            msvcrt = import_module("msvcrt")
            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        return True
    return False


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
