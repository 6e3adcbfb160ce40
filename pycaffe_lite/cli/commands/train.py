"""Train a net as a solver file says."""

import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pycaffe_lite.cli import options
from pycaffe_lite.cli.progress import progress_bar
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.files import locate
from pycaffe_lite.logs import log, log_event, log_net, log_reading
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_solver
from pycaffe_lite.solver import Solver


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--solver", required=True, metavar="FILE", help="the solver's prototxt")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--snapshot", metavar="FILE", help="resume from this .solverstate")
    start.add_argument(
        "--weights",
        type=options.comma_list,
        metavar="FILES",
        help="start from these .caffemodel files, comma-separated",
    )
    options.add_state_arguments(parser)
    options.add_device_arguments(parser)
    for name, default in (("SIGINT", "stop"), ("SIGHUP", "snapshot")):
        parser.add_argument(
            f"--{name.lower()}_effect",
            choices=("stop", "snapshot", "none"),
            default=default,
            help=f"what {name} does (default: {default})",
        )


def run(args: Namespace) -> None:
    if args.gpu and len(gpus := options.gpu_ids(args.gpu)) > 1:
        raise DeviceError(
            f"--gpu {args.gpu} asks for {len(gpus)} GPUs, but training runs on one; choose one, "
            f"and multiply iter_size by {len(gpus)} to keep the size of a batch"
        )
    settings = read_solver(args.solver)
    settings.train_state.MergeFrom(pb.NetState(level=args.level, stage=args.stage))
    if args.weights or args.snapshot:
        settings.weights[:] = [str(locate(name, None)) for name in args.weights or ()]
    wishes_gpu = settings.HasField("solver_mode") and pb.enum_name(settings, "solver_mode") == "GPU"
    options.select_device(args, settings.device_id if wishes_gpu else None)

    solver = Solver(settings, Path(args.solver))
    log_net(solver.net)
    for path, report in solver.loaded.items():
        log(f"Finetuning from {path}")
        for fate, names in (
            ("Copied", report.copied),
            ("Not in this file", report.unloaded),
            ("Ignored, not in the net", report.ignored),
        ):
            if names:
                log(f"    {fate}: {', '.join(names)}")
    if args.snapshot:
        log(f"Resuming from {args.snapshot}")
        solver.restore(args.snapshot)
    solver.reporters = (log_event,)
    for net in (solver.net, *solver.test_nets):
        net.debug_listeners.append(log_reading)
    effects = {"SIGINT": args.sigint_effect, "SIGHUP": args.sighup_effect, "SIGTERM": "stop"}
    with _signals_steering(solver, effects), progress_bar(solver):
        solver.solve()


@contextmanager
def _signals_steering(solver: Solver, effects: dict[str, str]) -> Iterator[None]:
    def steer(number: int, _: object) -> None:
        effect = effects[signal.Signals(number).name]
        if effect == "stop":
            solver.request_stop()
        elif effect == "snapshot":
            solver.request_snapshot()

    numbers = [getattr(signal, name) for name in effects if hasattr(signal, name)]
    previous = {number: signal.signal(number, steer) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
