"""The settings blocks of plug-in layers, which no schema describes.

In a file one looks like any other: `gain_param { gain: 2 }`. In a message it is that same text,
in the layer's `plugin_block`. The layer gets it as a dict.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from google.protobuf.text_encoding import CUnescape
from google.protobuf.text_format import MessageToString, ParseError, Tokenizer

from pycaffe_lite.errors import NetError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.spelling import TOKEN, quoted

BLOCK_NAMES: set[str] = set()
"""Those that plug-ins have registered. Any other unknown field stays an error."""
_TRUTH_VALUES = {"true": True, "True": True, "false": False, "False": False}
_PACKED = re.compile(r'^( *)plugin_block: "(.*)"$', re.MULTILINE)


def packed(text: str) -> str:
    """A prototxt as protobuf can parse it. Every other field stays on its line."""
    if not any(name in text for name in BLOCK_NAMES):
        return text
    name, start, done = "", 0, 0
    pieces: list[str] = []
    enclosing: list[tuple[str, int]] = []
    for token in TOKEN.finditer(text):
        if token[0].isidentifier():
            name, start = token[0], token.start()
        elif token[0] in "{<":
            enclosing.append((name, start))
        elif token[0] in "}>" and enclosing:
            name, start = enclosing.pop()
            if name in BLOCK_NAMES and enclosing and enclosing[-1][0] == "layer":
                block = text[start : token.end()]
                one_line = quoted(re.sub(r"\s*\n\s*", " ", block))
                pieces += text[done:start], f"plugin_block: {one_line}", "\n" * block.count("\n")
                done = token.end()
    return "".join(pieces) + text[done:]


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
    """The fields that a layer's block of that name gives. It may also be a block of Caffe's."""
    texts = spec.plugin_block if name in BLOCK_NAMES else [MessageToString(spec)]
    try:
        block = _value(Tokenizer("\n".join(["{", *texts, "}"]).split("\n"))).get(name, {})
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
    word = tokens.ConsumeIdentifier()
    return _TRUTH_VALUES.get(word, word)


def _fields(tokens: Tokenizer, closer: str) -> dict[str, Any]:
    """A field that is given several times becomes a list."""
    given: dict[str, list[Any]] = {}
    while not tokens.TryConsume(closer):
        name = tokens.ConsumeIdentifier()
        tokens.TryConsume(":")
        given.setdefault(name, []).append(_value(tokens))
        tokens.TryConsume(";" if tokens.LookingAt(";") else ",")
    return {name: values if len(values) > 1 else values[0] for name, values in given.items()}
