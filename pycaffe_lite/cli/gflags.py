"""Caffe's command line follows the rules of gflags and glog. These make argparse accept it."""

import os
import re
from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Any

from pycaffe_lite.files import read_text

CAFFE_COMMANDS = ("train", "test", "time", "device_query")
_CAFFE_FLAGS = (
    *("solver", "model", "weights", "snapshot", "iterations", "phase", "stage", "level", "gpu"),
    *("sigint_effect", "sighup_effect"),
)
# What these ask of glog is how our log works anyway.
_NEEDLESS_SWITCH = re.compile(r"(no)?(also|color)?logtostderr")
_NEEDLESS_FLAGS = ("v", "stderrthreshold", "logbufsecs", "logbuflevel")
_OTHER_FLAGS = ("log_dir", "minloglevel", "flagfile", "fork", "plugin", "set", "tensorboard")
_FLAGS_WITH_VALUES = (*_CAFFE_FLAGS, *_NEEDLESS_FLAGS, *_OTHER_FLAGS)
_WORDS = {True: ("true", "t", "yes", "y", "1"), False: ("false", "f", "no", "n", "0")}


def for_argparse(words: Iterable[str], commands: Container[str]) -> list[str]:
    """The command first, and two dashes on each of its flags."""
    words = list(words)
    if words[:1] == ["run"]:  # A script gets its arguments as they were typed.
        return words
    words = list(_respelled(words))
    if words and words[0].startswith("-"):
        position = next((i for i, word in enumerate(words) if word in commands), 0)
        words.insert(0, words.pop(position))
    return words


def _respelled(words: Iterable[str], *, in_file: bool = False) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        if not (flag := re.fullmatch(r"--?([a-z_]{2,}[0-9]*|v)(?:=(.*))?", word, re.DOTALL)):
            yield word
            continue
        name, value = flag.groups()
        if value is None and name in _FLAGS_WITH_VALUES:
            value = next(remaining, None)
        is_unset = value == "" and name in _FLAGS_WITH_VALUES  # As in `-weights "$WEIGHTS"`.
        if is_unset or name in _NEEDLESS_FLAGS or _NEEDLESS_SWITCH.fullmatch(name):
            continue
        if name == "flagfile" and value and not in_file:
            lines = map(str.strip, read_text(value).splitlines())
            yield from _respelled((x for x in lines if x and x[0] != "#"), in_file=True)
        else:
            yield f"--{name}" if value is None else f"--{name}={value}"


def add_switch(parser: ArgumentParser, name: str, help: str) -> None:
    """--name, --noname, --name=true and --name=false.

    Each is a flag of its own, since one with an optional value would take the next argument.
    """
    parser.add_argument(f"--{name}", action="store_true", help=help)
    parser.add_argument(f"--no{name}", dest=name, action="store_false", help=SUPPRESS)
    for value, words in _WORDS.items():
        cased = {case(word) for word in words for case in (str.lower, str.title, str.upper)}
        spellings = [f"--{name}={word}" for word in sorted(cased)]
        parser.add_argument(*spellings, dest=name, action="store_const", const=value, help=SUPPRESS)


def accept_unused_flags(parser: ArgumentParser) -> None:
    """Each of Caffe's commands takes the flags of all the others. `args.unused` lists them."""
    for name in _CAFFE_FLAGS:
        with suppress(ArgumentError):  # The command has that flag.
            parser.add_argument(f"--{name}", action=_NoteFlag, dest="unused", help=SUPPRESS)


def add_log_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--log_dir", default=os.environ.get("GLOG_log_dir"), help=SUPPRESS)  # noqa: SIM112
    level = os.environ.get("GLOG_minloglevel") or 0  # noqa: SIM112
    parser.add_argument("--minloglevel", type=int, default=level, help=SUPPRESS)


class _NoteFlag(Action):
    def __call__(self, parser: Any, args: Namespace, value: Any, flag: str | None = None) -> None:
        args.unused = [*(args.unused or ()), flag]
