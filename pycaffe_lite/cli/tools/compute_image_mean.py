"""Average a database's images, for `mean_file` or `mean_value`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pycaffe_lite.cli import options
from pycaffe_lite.data.mean import compute_mean, write_mean
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.logs import log


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("database", type=Path, metavar="INPUT_DB")
    parser.add_argument("output", nargs="?", metavar="OUTPUT_FILE", help="a .binaryproto to write")
    options.add_database_kind(parser)


def run(args: Namespace) -> None:
    if args.output:
        # People do keep a mean inside its database's folder, and write it again.
        own_files = [p for p in args.database.glob("*") if p.suffix != ".binaryproto"]
        refuse_overwriting(args.output, [args.database, *own_files])
    mean = compute_mean(args.database, args.backend)
    if args.output:
        write_mean(args.output, mean)
        log(f"Write to {args.output}")
    log(f"Number of channels: {len(mean)}")
    for channel, plane in enumerate(mean):
        log(f"mean_value channel [{channel}]: {plane.mean(dtype=float):g}")
