"""Replace BatchNorm's moving averages with statistics of the training data."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.sparsity import recalibrate
from pycaffe_lite.sparsity.saving import save_all_phases


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=True)
    parser.add_argument("--output", required=True, metavar="FILE", help="the new .caffemodel")
    options.add_iterations_argument(parser, "training batches", default=200)
    options.add_device_arguments(parser)


def run(args: Namespace) -> None:
    refuse_overwriting(args.output, [args.model, *args.weights])
    if args.output.lower().endswith(".h5"):
        raise FileError(f"the output is a binary .caffemodel, so do not name it {args.output}")
    options.select_device(args)
    net = options.load_net(args, pb.TRAIN)
    names = recalibrate(net, args.iterations)
    save_all_phases(net, args.output, args.weights, changed={})
    print(f"Wrote {args.output}, with new statistics for {len(names)} BatchNorm layers")
