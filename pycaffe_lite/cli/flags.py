"""The flags of Caffe's tools, spelled as gflags spells them."""

from argparse import SUPPRESS, ArgumentParser

from pycaffe_lite.data.database import BACKENDS

_WORDS = {True: ("true", "t", "yes", "y", "1"), False: ("false", "f", "no", "n", "0")}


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


def add_backend(parser: ArgumentParser, name: str = "--backend") -> None:
    help = "the kind of database" + " (default: lmdb)" * name.startswith("-")
    parser.add_argument(name, type=str.lower, choices=BACKENDS, default="lmdb", help=help)
