"""Download a data set and make its LMDB databases."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.data import mnist
from pycaffe_lite.files import refuse_existing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", choices=["mnist"])
    parser.add_argument(
        "--output", default="data/mnist", metavar="DIR", help="where to (default: data/mnist)"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--from", dest="folder", metavar="DIR", help="read the four idx files from this folder"
    )
    help = "use the 12,000 digits that come with the package"
    source.add_argument(
        "--sample", dest="folder", action="store_const", const=mnist.SAMPLE, help=help
    )
    source.add_argument(
        "--mirror", default=mnist.MIRROR, metavar="URL", help="download from (default: %(default)s)"
    )


def run(args: Namespace) -> None:
    paths = mnist.database_paths(args.output)
    refuse_existing(*paths)
    if args.folder is None:
        print(f"Downloading MNIST from {args.mirror}", flush=True)
    sets = mnist.download(args.mirror) if args.folder is None else mnist.read_folder(args.folder)
    for digits, path in zip(sets, paths, strict=True):
        mnist.write_database(digits, path)
        print(f"Wrote {len(digits.labels):,} images to {path}")
