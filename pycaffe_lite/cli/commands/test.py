"""Score trained weights: the mean of each output over some batches, or a detector's mAP."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import gflags, options
from pycaffe_lite.core.metrics import metric_faults
from pycaffe_lite.errors import SolverError
from pycaffe_lite.logs import log, log_remarks, output_lines
from pycaffe_lite.net.evaluation import Evaluation
from pycaffe_lite.schema import messages as pb


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=True)
    options.add_iterations_argument(parser, "batches")
    options.add_device_arguments(parser)
    help = "a detector's average precision: 11point, MaxIntegral or Integral (the default)"
    parser.add_argument("--ap_version", metavar="NAME", help=help)
    gflags.add_switch(parser, "show_per_class_result", "log that of each class too")


def run(args: Namespace) -> None:
    settings = pb.SolverParameter(
        ap_version=args.ap_version, show_per_class_result=args.show_per_class_result
    )
    if fault := next(metric_faults(settings), None):
        raise SolverError(fault)
    options.select_device(args)
    evaluation = Evaluation(options.load_net(args, pb.TEST), settings)
    log(f"Running for {args.iterations} iterations.")
    for batch in range(args.iterations):
        for output in evaluation.run_batch():
            for value in output.values:
                log(f"Batch {batch}, {output.name} = {value:g}")
    log(f"Loss: {evaluation.loss:g}")
    log_remarks(outputs := evaluation.outputs)
    for line in output_lines(outputs):
        log(line)
