"""Draw a net's layers and blobs, with Graphviz."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.compat.draw import DIRECTIONS, draw_net_to_file
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="NET", help="the net's prototxt")
    parser.add_argument("output", metavar="PICTURE", help="a .png, .svg, .pdf or .dot")
    parser.add_argument("--rankdir", choices=DIRECTIONS, default="LR", help="(default: LR)")
    parser.add_argument("--phase", choices=(*pb.PHASE_NAMES, "ALL"), help="(default: ALL)")
    parser.add_argument("--display_lrm", action="store_true", help="show each lr_mult")
    options.add_dialect_arguments(parser)


def run(args: Namespace) -> None:
    refuse_overwriting(args.output, [args.model])
    phase = pb.PHASE_NAMES.index(args.phase) if args.phase in pb.PHASE_NAMES else None
    draw_net_to_file(read_net(args.model), args.output, args.rankdir, phase, args.display_lrm)
    print(f"Wrote {args.output}")
