"""The settings blocks of plug-in layers, which no schema describes.

In a file one looks like any other: `gain_param { gain: 2 }`. In a message it is that same text,
in the layer's `plugin_block`. The layer gets it as a dict.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from google.protobuf.text_encoding import CUnescape
from google.protobuf.text_format import ParseError, Tokenizer

from pycaffe_lite.errors import NetError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.spelling import TOKEN, quoted

PLUGIN_BLOCKS: dict[str, str] = {}
"""The name of each plug-in's block, by layer type. Any other unknown field stays an error."""
_TRUTH_VALUES = {"true": True, "True": True, "false": False, "False": False}
_PACKED = re.compile(r'^( *)plugin_block: "(.*)"$', re.MULTILINE)


def packed(text: str) -> str:
    """Turns plug-ins' blocks into strings, which protobuf can parse. No other field moves."""
    if not any(name in text for name in PLUGIN_BLOCKS.values()):
        return text
    pieces, done = [], 0
    for start, end in _plugin_spans(text):
        if start >= done:
            one_line = quoted(re.sub(r"\s*\n\s*", " ", text[start:end]))
            line_ends = "\n" * text.count("\n", start, end)
            pieces.append(f"{text[done:start]}plugin_block: {one_line}{line_ends}")
            done = end
    return "".join(pieces) + text[done:]


def _plugin_spans(text: str) -> list[tuple[int, int]]:
    """A block with a name from the schema is a plug-in's only in a layer of that plug-in's type."""
    new_names = {*PLUGIN_BLOCKS.values()} - {*pb.LayerParameter.DESCRIPTOR.fields_by_name}
    name, start, blocks = "", 0, []
    enclosing = [("", 0, 0)]  # Each open block's name, and where that and its brace stand.
    own_block: dict[int, str | None] = {}  # By the place of each layer's brace.
    for token in TOKEN.finditer(text):
        if token[0].isidentifier():
            name, start = token[0], token.start()
        elif token[0] in "{<":
            enclosing.append((name, start, token.start()))
        elif token[0] in "}>" and len(enclosing) > 1:
            name, start, _ = enclosing.pop()
            if enclosing[-1][0] == "layer":
                blocks.append((start, token.end(), name, enclosing[-1][2]))
        elif name == "type" and token[0].startswith('"'):
            own_block[enclosing[-1][2]] = PLUGIN_BLOCKS.get(token[0][1:-1])
    return sorted(
        (start, end)
        for start, end, name, layer in blocks
        if name in new_names or name == own_block.get(layer)
    )


def unpacked(text: str) -> str:
    """The reverse of `packed`, for what protobuf has printed."""
    return _PACKED.sub(lambda field: field[1] + CUnescape(field[2]).decode(), text)


# Scripts save what NetSpec has made with `str(net)`.
_protobuf_str = pb.NetParameter.__str__
pb.NetParameter.__str__ = lambda net: unpacked(_protobuf_str(net))


def field_text(name: str, value: Any) -> str:
    """A field as a prototxt has it. A dict is a block."""
    return f"{name}{' ' if isinstance(value, Mapping) else ': '}{_value_text(value)}"


def _value_text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return " ".join(["{", *(field_text(*item) for item in value.items()), "}"])
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_value_text, value))}]"
    if not isinstance(value, str | int | float):
        raise NetError(f"a setting cannot be {value!r}")
    return quoted(value) if isinstance(value, str) else str(value).lower()


def read_settings(spec: pb.LayerParameter, name: str) -> dict[str, Any]:
    """The fields that a layer's block of that name gives."""
    try:
        block = _fields(Tokenizer([*spec.plugin_block, "}"]), "}").get(name, {})
    except (ParseError, RecursionError) as error:
        raise NetError(f"cannot read {name}: {str(error).partition(' : ')[2] or error}") from None
    if not isinstance(block, dict):
        raise NetError(f"give {name} once, as a block")
    return block


def _value(tokens: Tokenizer) -> Any:
    for opener, closer in ("{", "}"), ("<", ">"):
        if tokens.TryConsume(opener):
            return _fields(tokens, closer)
    if tokens.TryConsume("["):
        items = []
        while not tokens.TryConsume("]"):
            items.append(_value(tokens))
            tokens.TryConsume(",")
        return items
    for consume in tokens.ConsumeInteger, tokens.ConsumeFloat, tokens.ConsumeString:
        with suppress(ParseError):
            return consume()
    if not (word := tokens.token).isidentifier():
        raise ParseError(f"Expected a value, not {word}.")
    tokens.NextToken()
    return _TRUTH_VALUES.get(word, word)


def _fields(tokens: Tokenizer, closer: str) -> dict[str, Any]:
    """A field that is given several times becomes a list."""
    given: dict[str, Any] = {}
    while not tokens.TryConsume(closer):
        name = tokens.ConsumeIdentifier()
        if tokens.token not in ("{", "<"):  # Only a block may go without a colon.
            tokens.Consume(":")
        value = _value(tokens)
        if name not in given:
            given[name] = value
        else:
            given[name] = _as_list(given[name])
            given[name] += _as_list(value)
        tokens.TryConsume(";" if tokens.LookingAt(";") else ",")
    return given


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
