"""The entry point: picks a command, and turns a user's mistake into a short message."""

import argparse
import os
import re
import sys
from collections.abc import Sequence

from pycaffe_lite import __version__
from pycaffe_lite.cli import data, demo, export, test, time, train
from pycaffe_lite.errors import CaffeError

_COMMANDS = {
    "train": train,
    "test": test,
    "time": time,
    "export": export,
    "data": data,
    "demo": demo,
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # Caffe's flags take one dash or two.
    args = _parser().parse_args([re.sub(r"^-(?=[a-z_]{2,}(=|$))", "--", word) for word in words])
    try:
        args.run(args)
    except CaffeError as error:
        print(f"pycaffe-lite: error: {error}", file=sys.stderr)
        return 1
    except MemoryError as error:
        print(f"pycaffe-lite: error: out of memory. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Exit flushes it again.
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pycaffe-lite",
        description="Train Caffe nets, test them, and export them to ONNX.",
        epilog="Flags take one dash or two, and a space or = before their value.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
