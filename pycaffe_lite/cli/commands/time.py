"""Time each layer's forward and backward pass."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite.cli import options
from pycaffe_lite.logs import log
from pycaffe_lite.net.timing import time_layers
from pycaffe_lite.schema import messages as pb


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_arguments(parser, weights=False)
    options.add_iterations_argument(parser, "passes")
    options.add_phase_argument(parser)
    options.add_device_arguments(parser)


def run(args: Namespace) -> None:
    options.select_device(args)
    net = options.load_net(args, pb.PHASE_NAMES.index(args.phase))
    log("*** Benchmark begins ***")
    log(f"Testing for {args.iterations} iterations.")
    times = time_layers(net, args.iterations)
    log("Average time per layer: ")
    for time in times:
        log(f"{time.name:>10}\tforward: {1000 * time.forward:g} ms.")
        log(f"{time.name:>10}\tbackward: {1000 * time.backward:g} ms.")
    forward = 1000 * sum(time.forward for time in times)
    backward = 1000 * sum(time.backward for time in times)
    log(f"Average Forward pass: {forward:g} ms.")
    log(f"Average Backward pass: {backward:g} ms.")
    log(f"Average Forward-Backward: {forward + backward:g} ms.")
    log(f"Total Time: {args.iterations * (forward + backward):g} ms.")
    log("*** Benchmark ends ***")
