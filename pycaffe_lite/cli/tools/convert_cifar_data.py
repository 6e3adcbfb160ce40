"""Make the training and test databases from CIFAR-10's binary files."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.data.cifar import convert_cifar
from pycaffe_lite.logs import log


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="INPUT_FOLDER", help="the one with data_batch_1.bin")
    parser.add_argument("output", metavar="OUTPUT_FOLDER", help="where the two databases go")
    options.add_database_kind(parser, "db_type")


def run(args: Namespace) -> None:
    for path in convert_cifar(args.folder, args.output, args.db_type):
        log(f"Wrote {path}")
