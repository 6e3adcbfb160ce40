"""Changing a solver's settings without editing its file."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf import text_format

from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.fields import as_message, assign_proto, field_named
from pycaffe_lite.schema.text import explain
from pycaffe_lite.schema.upgrade import upgrade_solver

_INLINE = {name: f"{name}_param" for name in ("net", "train_net", "test_net")}
"""A net is given by its file's name, or in full under another field."""
_TWINS = _INLINE | {"type": "solver_type"}


def override(settings: pb.SolverParameter, values: Mapping[str, Any]) -> None:
    """Each value replaces its field's, even if that is a list. None puts the default back."""
    for name in values:
        field_named(settings, name)
        for field in next((pair for pair in _TWINS.items() if name in pair), [name]):
            settings.ClearField(field)
    for name, value in values.items():
        several = isinstance(value, list | tuple) and _is_repeated(name)
        for item in map(as_message, value if several else [value]):
            if isinstance(item, pb.NetParameter):
                assign_proto(settings, _INLINE.get(name, name), item)
            elif item is not None:
                assign_proto(
                    settings, name, os.fspath(item) if hasattr(item, "__fspath__") else item
                )
    upgrade_solver(settings, "the solver's settings")


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """From FIELD=VALUE, with values as in a prototxt. Those for a repeated field add up."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        with locating(f"--set {assignment}"):
            name, equals, text = map(str.strip, assignment.partition("="))
            if not equals:
                raise SolverError("it must be FIELD=VALUE, as in base_lr=0.01")
            field = field_named(pb.SolverParameter, name)
            if _is_repeated(field.name):
                values[name] = [*values.get(name, ()), *_parse(field, text)] if text else []
            else:
                values[name] = _parse(field, text) if text else None
    return values


def _parse(field: Any, text: str) -> Any:
    if field.type == field.TYPE_STRING and not (text[0] == text[-1] and text[0] in "'\""):
        return [text] if _is_repeated(field.name) else text
    if _is_repeated(field.name) and not text.startswith("["):
        text = f"[{text}]"
    try:
        parsed = text_format.Parse(f"{field.name}: {text}", pb.SolverParameter())
    except text_format.ParseError as error:
        raise SolverError(explain(error)) from None
    if any(other is not field for other, _ in parsed.ListFields()):
        raise SolverError("give each field a --set of its own")
    return getattr(parsed, field.name)


def _is_repeated(name: str) -> bool:
    return hasattr(getattr(pb.SolverParameter(), name), "extend")
