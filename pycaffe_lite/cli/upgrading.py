"""Caffe's three upgrade tools. Reading a file upgrades it, so each just writes what it has read."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from pycaffe_lite.cli.options import add_dialect_arguments
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.logs import log


def upgrade_tool(read: Callable[..., Any], write: Callable[..., None], kind: str) -> Any:
    """The `add_arguments` and `run` of a command's module."""

    def add_arguments(parser: ArgumentParser) -> None:
        parser.add_argument("input", metavar="OLD_FILE")
        parser.add_argument("output", metavar="NEW_FILE")
        add_dialect_arguments(parser)

    def run(args: Namespace) -> None:
        refuse_overwriting(args.output, [args.input])
        write(args.output, read(args.input))
        log(f"Wrote upgraded {kind} proto to {args.output}")

    return add_arguments, run
