"""Caffe's C++ parser accepts spellings that Python's protobuf does not. This rewrites them."""

import re
from collections.abc import Callable

from pycaffe_lite.files import as_text

RESPELLINGS: list[Callable[[str], str]] = []
"""The dialects' functions, for text that no schema could take. It has no comments by then."""
TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|[\w.+-]+|\S""")
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_UNCLOSED = r"""["'].*"""
_COMMENTS = re.compile(rf"({_STRING}|{_UNCLOSED})|#.*")
_VALUES = re.compile(
    rf"(?P<strings>{_STRING}(?:\s*+{_STRING})*+)|{_UNCLOSED}"
    r"|-(?P<gap>\s++)(?P<magnitude>[\w.+-]+)"
    r"|(?<![\w.])0[xX]?0*(?P<flag>[01])(?![\w.])"  # Truth values and enums may be octal or hex.
)
_PLAIN = re.compile(r'"[\w /.-]*"', re.ASCII)
"""Most strings, which are quicker to recognize than to respell."""
_ESCAPE = re.compile(
    rb"\\(?:(?P<octal>[0-7]{1,3})|x(?P<hex>[\da-fA-F]{1,2})|(?P<letter>[abfnrtv\\?'\"]))"
    rb"|(?P<unicode>(?:\\u[\da-fA-F]{4}|\\U00(?:0[\da-fA-F]|10)[\da-fA-F]{4})+)"
)
_LETTERS = bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v")
_SPECIAL = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\0": r"\000"})


def respelled(text: str) -> str:
    """Every field stays on its line, so that errors name the right one."""
    # Caffe ends lines at LF alone, so it would take an old Mac's file for one long comment.
    if text.count("\r") - text.count("\r\n") > text.count("\n"):
        text = re.sub(r"\r\n?", "\n", text)
    text = _VALUES.sub(_value, _COMMENTS.sub(r"\1", text))
    for respell in RESPELLINGS:
        text = respell(text)
    return text


def quoted(text: str) -> str:
    return f'"{text.translate(_SPECIAL)}"'


def _value(found: re.Match[str]) -> str:
    if found["strings"] and not _PLAIN.fullmatch(found[0]):
        raw = (x[1:-1].encode(errors="surrogateescape") for x in re.findall(_STRING, found[0]))
        content = b"".join(_ESCAPE.sub(_unescaped, piece) for piece in raw)
        return quoted(as_text(content)) + "\n" * found[0].count("\n")
    if found["gap"]:
        return f"-{found['magnitude']}{found['gap']}"
    return found["flag"] or found[0]


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if escape["letter"]:
        return escape["letter"].translate(_LETTERS)
    if escape["unicode"]:  # UTF-16 joins the two halves of a character that is written as a pair.
        halves = escape[0].decode("unicode_escape").encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "surrogatepass").encode(errors="surrogatepass")
    return bytes([int(escape["hex"], 16) if escape["hex"] else int(escape["octal"], 8) % 256])
