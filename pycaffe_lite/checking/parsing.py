"""Reading a prototxt past its mistakes.

Protobuf stops at the first one, so this finds where each field ends and hands it over alone.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format

from pycaffe_lite.checking.report import Finding
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.spelling import TOKEN
from pycaffe_lite.schema.text import explain, read_prototxt

_CLOSERS = {"{": "}", "<": ">", "[": "]"}
_QUOTES = ('"', "'")


class _Token(NamedTuple):
    text: str
    line: int


_END = _Token("", 0)


class _LostError(Exception):
    """There is no telling where the next field starts. Its arguments are a line and a reason."""


class Prototxt:
    """A net or a solver, whichever it looks like, with all the fields that could be read."""

    def __init__(self, path: Path, kinds: tuple[Any, ...]) -> None:
        self.path = path
        self._tokens = list(_tokenize(read_prototxt(path)))
        self._next = 0
        self.message = max(kinds, key=self._resemblance)()
        self.problems: list[Finding] = []
        self.lines: dict[str, list[int]] = defaultdict(list)
        """Where each outermost block starts, by its field's name."""
        self.is_whole = True
        try:
            self._read_fields(self.message, _END)
        except _LostError as lost:
            line, reason = lost.args
            # After a missing brace, every later layer looks like an unknown field.
            self.problems = [found for found in self.problems if (found.line or 0) < line]
            self._complain(line, reason)
            self.is_whole = False

    @property
    def is_solver(self) -> bool:
        return isinstance(self.message, pb.SolverParameter)

    def _resemblance(self, kind: Any) -> int:
        names, depth, count = set(kind.DESCRIPTOR.fields_by_name), 0, 0
        for token in self._tokens:
            count += depth == 0 and token.text in names
            depth += _nesting(token)
        return count

    def _read_fields(self, message: Any, opener: _Token) -> None:
        while (name := self._take()).text != _CLOSERS.get(opener.text, ""):
            if name is _END:
                raise _never_closed(opener)
            if not name.text.isidentifier():
                raise _LostError(name.line, f"expected a field's name, not {name.text[:40]}")
            start = self._next - 1
            self._skip(":")
            field = message.DESCRIPTOR.fields_by_name.get(name.text)
            if field and field.message_type and self._peek().text in ("{", "<"):
                self._read_block(message, name, outermost=opener is _END)
            else:
                self._pass_value()
                self._merge(message, self._tokens[start : self._next])
            self._skip(",", ";")

    def _read_block(self, message: Any, name: _Token, *, outermost: bool) -> None:
        block = getattr(message, name.text)
        if hasattr(block, "add"):
            block = block.add()
        elif message.HasField(name.text):
            self._complain(name.line, f"{message.DESCRIPTOR.name} has a second {name.text}")
            block = type(block)()
        block.SetInParent()
        if outermost:
            self.lines[name.text].append(name.line)
        self._read_fields(block, self._take())
        if outermost and (missing := block.FindInitializationErrors()):
            self._complain(name.line, f"missing {', '.join(missing)}")

    def _pass_value(self) -> None:
        first = self._take()
        while first.text.startswith(_QUOTES) and self._peek().text.startswith(_QUOTES):
            self._take()
        depth = _nesting(first)
        if depth < 0:
            self._next -= 1  # There is no value, and this ends the block.
        while depth > 0:
            if (token := self._take()) is _END:
                raise _never_closed(first)
            depth += _nesting(token)

    def _merge(self, message: Any, field: list[_Token]) -> None:
        try:
            text_format.Parse(" ".join(token.text for token in field), message)
        except text_format.ParseError as error:
            self._complain(field[0].line, explain(error))

    def _peek(self) -> _Token:
        return self._tokens[self._next] if self._next < len(self._tokens) else _END

    def _take(self) -> _Token:
        token = self._peek()
        self._next += 1
        return token

    def _skip(self, *texts: str) -> None:
        self._next += self._peek().text in texts

    def _complain(self, line: int, message: str) -> None:
        self.problems.append(Finding(self.path, line, message))


def _tokenize(text: str) -> Iterator[_Token]:
    for number, line in enumerate(text.split("\n"), 1):
        yield from (_Token(word, number) for word in TOKEN.findall(line))


def _nesting(token: _Token) -> int:
    return (token.text in _CLOSERS) - (token.text in _CLOSERS.values())


def _never_closed(opener: _Token) -> _LostError:
    return _LostError(opener.line, f"this {opener.text} is never closed")
