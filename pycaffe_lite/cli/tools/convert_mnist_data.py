"""Make a database from a pair of MNIST's idx files, gzipped or not."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.data import mnist
from pycaffe_lite.logs import log


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", metavar="IMAGE_FILE")
    parser.add_argument("labels", metavar="LABEL_FILE")
    parser.add_argument("database", metavar="DB_NAME", help="the database to create")
    options.add_database_kind(parser)


def run(args: Namespace) -> None:
    digits = mnist.read_pair(args.images, args.labels)
    mnist.write_database(digits, args.database, args.backend)
    log(f"Wrote {len(digits.labels):,} images to {args.database}")
