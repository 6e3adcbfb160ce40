"""Cut dead filters and rows out of a net, leaving its function as it is."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.logs import printable
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.sparsity import shrink


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=True)
    parser.add_argument(
        "--output", required=True, metavar="PREFIX", help="of the new .prototxt and .caffemodel"
    )
    options.add_phase_argument(parser)


def run(args: Namespace) -> None:
    net = options.load_net(args, pb.PHASE_NAMES.index(args.phase))
    report = shrink(net, args.output, args.weights)
    for name, (before, after) in report.widths.items():
        count, reason = report.kept.get(name, (0, ""))
        kept = f"; {count} dead kept, since {reason}" if count else ""
        print(printable(f"{name}: {before} -> {after} units{kept}"))
    print(f"Wrote {report.model} and {report.weights}")
    print(f"They match the original to {report.error:.1e}, relative.")
