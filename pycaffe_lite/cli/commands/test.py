"""Score trained weights: the mean of each output over some batches."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.logs import log, output_lines
from pycaffe_lite.net.evaluation import Evaluation
from pycaffe_lite.schema import messages as pb


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=True)
    options.add_iterations_argument(parser, "batches")
    options.add_device_arguments(parser)


def run(args: Namespace) -> None:
    options.select_device(args)
    evaluation = Evaluation(options.load_net(args, pb.TEST))
    log(f"Running for {args.iterations} iterations.")
    for batch in range(args.iterations):
        for output in evaluation.run_batch():
            for value in output.values:
                log(f"Batch {batch}, {output.name} = {value:g}")
    log(f"Loss: {evaluation.loss:g}")
    for line in output_lines(evaluation.outputs):
        log(line)
