"""The checksum at the start of our binary weights and states, in a field that Caffe skips.

Protobuf writes the fields that it does not know last. So a program that edits a file and saves it
again moves the seal from the start, and there it no longer counts.
"""

import struct
from zlib import crc32

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath

_FRAME = b"\xe2\xb8\x04\x18"
"""Field 9100, with 24 bytes."""
_MAGIC = b"\x89PCLITE1"
_SEAL = struct.Struct("<4s8sQII")
"""The frame, the magic, the message's length, the pair's mark, and a CRC-32 of the last two."""
SEAL_BYTES = _SEAL.size


def seal_for(message: bytes | memoryview, pair: int) -> bytes:
    return _SEAL.pack(_FRAME, _MAGIC, len(message), pair, crc32(message, pair))


def unsealed(content: bytes, path: StrPath) -> bytes | memoryview:
    """A file's message, once it agrees with the seal, if there is one."""
    if (seal := _read_seal(content)) is None:
        return content
    (length, pair), message = seal, memoryview(content)[SEAL_BYTES:]
    if len(message) < length:
        raise FileError(
            f"{path} is damaged or cut short: it has {len(content):,} bytes, "
            f"but its checksum is for {SEAL_BYTES + length:,}"
        )
    # Appending is protobuf's way to merge messages, so more may follow.
    if seal_for(message[:length], pair) != content[:SEAL_BYTES]:
        raise FileError(f"{path} is damaged: it does not match its checksum")
    return message


def pair_mark(start: bytes) -> int:
    """From a file's first bytes. It is 0 for a file that is not part of a snapshot."""
    return seal[1] if (seal := _read_seal(start)) else 0


def _read_seal(start: bytes) -> tuple[int, int] | None:
    if len(start) < SEAL_BYTES:
        return None
    frame, magic, length, pair, _ = _SEAL.unpack_from(start)
    # Either is enough, or damage to the seal itself would pass for a file without one.
    return (length, pair) if frame == _FRAME or magic == _MAGIC else None
