"""Seeded damage to bytes, to text and to protobuf messages."""

import re

from google.protobuf.descriptor import FieldDescriptor as Field

INTEGERS = [0, 0, 1, 1, 2, 3, 4, 5, 7, 33, -1, -1, -2, -5, 2**16, 2**31 - 1, -(2**31), 2**32 - 1]
INTEGERS += [2**40, 2**63 - 1, -(2**63), 2**64 - 1]
FLOATS = [0.0, 1.0, -1.0, 0.5, 2.0, 1e-40, 3e38, -3e38, 1e300, *map(float, ["nan", "inf", "-inf"])]
NAMES = ["", ".", "..", "a", "x", "data", "a/b", "a\0", "é", "a" * 5000, "padding", "conv", "pool"]
WORDS = [*map(str, INTEGERS + FLOATS), *NAMES, *"{}[]<>:;,#\"'\\\n\r\t", "\ufeff", "9" * 5000]
WORDS += ["\\377", "\\u12", "\\U00110000", "\\ud800", "0x", "٣", "1_0", "[a.b]", "a {" * 2000]


def mutate_bytes(random, content):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.randrange(min(random.choice([40, 4000, len(content)]), len(content)) + 1)
        size, source = random.choice([1, 2, 4, 8, 64]), random.randrange(len(content) + 1)
        match random.randrange(7):
            case 0:
                del content[at : random.choice([at + size, None])]
            case 1:
                content[at:at] = content[source : source + size]
            case 2:
                content[at : at + size] = random.randbytes(size)
            case 3:
                content[at : at + size] = random.choice([b"\0", b"\xff", b"\x7f"]) * size
            case _:
                content[at : at + 1] = [b ^ 1 << random.randrange(8) for b in content[at : at + 1]]
    return bytes(content)


def mutate_text(random, content):
    if random.random() < 0.2:
        return mutate_bytes(random, content)
    words = re.findall(r"[\w.]+|\s+|.", content.decode())
    for _ in range(random.choice([1, 1, 2, 5])):
        word = random.choice(random.choice([WORDS, words]))
        words[random.randrange(len(words))] = word
    return "".join(words).encode()


def mutate_message(random, original):
    """A copy that is still well formed, so that the damage gets past the parser."""
    message = type(original).FromString(original.SerializePartialToString())
    for _ in range(random.choice([1, 1, 2, 4])):
        part = random.choice(list(_parts(message)))
        present = [field for field, _ in part.ListFields()]
        _change(random, part, random.choice(random.choice([present, []]) or part.DESCRIPTOR.fields))
    return message


def _parts(message):
    if message.DESCRIPTOR.fields:
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _parts(inner)


def _change(random, part, field):
    present = getattr(part, field.name)
    if random.random() < 0.2:
        part.ClearField(field.name)
    elif field.is_repeated and present and random.random() < 0.3:
        del present[random.randrange(len(present))]
    elif field.message_type and field.is_repeated:
        present.append(random.choice(present)) if present else present.add()
    elif field.message_type:
        present.SetInParent()
    else:
        _set_scalar(random, part, field)


def _set_scalar(random, part, field):
    choices = {
        Field.TYPE_BOOL: [False, True],
        Field.TYPE_FLOAT: FLOATS,
        Field.TYPE_DOUBLE: FLOATS,
        Field.TYPE_STRING: NAMES,
        Field.TYPE_BYTES: [name.encode() for name in NAMES],
        Field.TYPE_ENUM: field.enum_type and list(field.enum_type.values_by_number),
    }
    value, present = random.choice(choices.get(field.type, INTEGERS)), getattr(part, field.name)
    try:
        if not field.is_repeated:
            setattr(part, field.name, value)
        elif present and random.random() < 0.6:
            present[random.randrange(len(present))] = value
        else:
            present.append(value)
    except ValueError:  # Out of the field's range.
        _set_scalar(random, part, field)
