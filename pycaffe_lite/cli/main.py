"""The entry point: picks a command, and turns a user's mistake into a short message."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from pycaffe_lite import __version__
from pycaffe_lite.cli import commands, gflags, tools
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.logs import log, logging_as_asked, printable, silence
from pycaffe_lite.parallel import data_parallel
from pycaffe_lite.plugins import load_plugin

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    modules = dict(_command_modules())
    typed = sys.argv[1:] if argv is None else argv
    try:
        # Ranks join before anything can fail, or the others would wait for the one that did.
        with data_parallel() if _may_train(typed) else nullcontext():
            _run(gflags.for_argparse(typed, modules), modules)
    except CaffeError as error:
        print(f"pycaffe-lite: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except MemoryError as error:
        print(f"pycaffe-lite: error: out of memory. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        silence(sys.stdout)
        return 1
    return 0


def _may_train(typed: Sequence[str]) -> bool:
    """Flags may come before `train`."""
    first = typed[0] if typed else ""
    return first in ("train", "run") or (first.startswith("-") and "train" in typed)


def _run(words: list[str], modules: dict[str, ModuleType]) -> None:
    args = _parser(modules).parse_args(words, argparse.Namespace(command_line=words))
    with logging_as_asked(args.log_dir, args.minloglevel):
        if args.unused:
            log(f"{words[0]} makes no use of {', '.join(args.unused)}", severity="W")
        for module in getattr(args, "plugin", None) or ():
            load_plugin(module)
        args.run(args)


def _parser(modules: dict[str, ModuleType]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pycaffe-lite",
        description="Train Caffe nets, test them, and export them to ONNX.",
        epilog="Flags take one dash or two, and a space or = before their value.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in modules.items():
        summary = module.__doc__
        command = choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        gflags.add_log_arguments(command)
        if name in gflags.CAFFE_COMMANDS:
            gflags.accept_unused_flags(command)
        command.set_defaults(run=module.run, unused=None)
    return parser


def _command_modules() -> Iterator[tuple[str, ModuleType]]:
    for package in (commands, tools):
        for found in iter_modules(package.__path__):
            yield found.name, import_module(f"{package.__name__}.{found.name}")
