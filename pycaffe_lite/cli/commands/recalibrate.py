"""Replace BatchNorm's moving averages with statistics of the training data."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.sparsity import recalibrate


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=True)
    parser.add_argument("--output", required=True, metavar="FILE", help="the new .caffemodel")
    parser.add_argument(
        "--iterations",
        type=options.positive,
        default=200,
        metavar="N",
        help="training batches (default: 200)",
    )
    options.add_device_arguments(parser)


def run(args: Namespace) -> None:
    refuse_overwriting(args.output, [args.model, *args.weights])
    options.select_device(args)
    net = options.load_net(args, pb.TRAIN)
    names = recalibrate(net, args.iterations)
    net.save(args.output)
    print(f"Wrote {args.output}, with new statistics for {len(names)} BatchNorm layers")
