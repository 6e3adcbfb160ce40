"""Run a trained net on its data, and save some of its blobs as databases."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.logs import log
from pycaffe_lite.net.features import extract_features
from pycaffe_lite.schema import messages as pb

_BATCHES_PER_LINE = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("weights", type=options.file_list, metavar="WEIGHTS", help="a .caffemodel")
    parser.add_argument("model", metavar="MODEL", help="a prototxt with a data layer")
    parser.add_argument("blobs", type=options.comma_list, metavar="BLOB[,...]")
    parser.add_argument(
        "databases", type=options.comma_list, metavar="DB_NAME[,...]", help="one for each blob"
    )
    parser.add_argument("batches", type=options.positive, metavar="BATCHES")
    options.add_database_kind(parser, "db_type")
    parser.add_argument("mode", nargs="?", type=str.upper, choices=["CPU", "GPU"], default="CPU")
    parser.add_argument("device", nargs="?", default="0", metavar="DEVICE_ID")
    options.add_dialect_arguments(parser)
    parser.set_defaults(backend="cpu", threads=None, level=None, stage=[])


def run(args: Namespace) -> None:
    args.gpu = args.device if args.mode == "GPU" else None
    options.select_device(args)
    net = options.load_net(args, pb.TEST)
    counts = extract_features(net, args.blobs, args.databases, args.batches, args.db_type, _report)
    for name, count in zip(args.blobs, counts, strict=True):
        log(f"Extracted features of {count} query images for feature blob {name}")


def _report(batches: int) -> None:
    if batches % _BATCHES_PER_LINE == 0:
        log(f"Processed {batches} batches.")
