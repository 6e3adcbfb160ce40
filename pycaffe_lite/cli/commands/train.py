"""Train a net as a solver file says."""

import os
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pycaffe_lite.backends.threads import get_num_threads
from pycaffe_lite.cli import gflags, options
from pycaffe_lite.cli.progress import progress_bar
from pycaffe_lite.cli.tensorboard import writing_curves
from pycaffe_lite.compat.python2.importing import suggesting_python2
from pycaffe_lite.compat.scripts import welcome_old_code
from pycaffe_lite.core.ranks import job
from pycaffe_lite.files import locate
from pycaffe_lite.logs import log, log_event, log_net, log_reading, write_line
from pycaffe_lite.parallel.orders import ORDERS_FOLDER, following_orders, give_order
from pycaffe_lite.parallel.pipes import stand_by_launchers_pipes
from pycaffe_lite.parallel.starting import start_ranks
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_solver
from pycaffe_lite.solver import Solver
from pycaffe_lite.solver.latest import saved_states
from pycaffe_lite.solver.overrides import override, parse_overrides
from pycaffe_lite.solver.snapshots import snapshot_prefix

_LATEST = "latest"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--solver", required=True, metavar="FILE", help="the solver's prototxt")
    options.add_set_argument(parser)
    add = parser.add_argument
    help = "resume from this .solverstate, or with `latest` from the newest, if there is one"
    add("--snapshot", metavar="FILE", help=help)
    help = "start from these .caffemodel files, comma-separated"
    add("--weights", type=options.comma_list, metavar="FILES", help=help)
    add("--tensorboard", type=Path, metavar="DIR", help="write curves for TensorBoard there")
    options.add_python2_argument(parser)
    parser.set_defaults(refuse=parser.error)
    gflags.add_switch(
        parser, "overwrite", "replace an earlier run's snapshots, without moving them aside"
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
    if args.weights and args.snapshot not in (None, _LATEST):
        args.refuse("--weights is not allowed with --snapshot, unless that is `latest`")
    # mpiexec dies of SIGHUP, but passes SIGUSR1 on. Windows has neither, and Ctrl-Break instead.
    effects = {"SIGINT": args.sigint_effect, "SIGTERM": "stop", "SIGUSR1": "snapshot"}
    effects |= dict.fromkeys(("SIGHUP", "SIGBREAK"), args.sighup_effect)
    if args.gpu and job().count == 1 and len(gpus := options.gpu_ids(args.gpu)) > 1:
        _run_ranks(len(gpus), args.command_line, effects)
        return
    if job().local_rank == 0:
        # If `train --gpu` started the ranks, it reads their stderr, and they should end with it.
        stand_by_launchers_pipes([1] if ORDERS_FOLDER in os.environ else [1, 2])
    # Until training starts there is nothing to save, so a stop simply ends the process.
    actions: dict[str, Callable[[], None]] = {"stop": partial(signal.raise_signal, signal.SIGTERM)}
    with following_orders(actions):
        if args.python2:
            welcome_old_code(python2=True)
        with suggesting_python2():
            solver = _prepare(args)
        actions |= {"stop": solver.request_stop, "snapshot": solver.request_snapshot}
        curves = writing_curves(solver, args.tensorboard)
        with _steering(effects, actions), progress_bar(solver), curves:
            solver.solve()


def _run_ranks(count: int, command_line: list[str], effects: dict[str, str]) -> None:
    """Starts a rank for each GPU. Signals go on to them, and their log and status come back."""
    with TemporaryDirectory() as orders:
        actions = {name: partial(give_order, orders, name) for name in ("stop", "snapshot")}
        with _steering(effects, actions), start_ranks(count, command_line, orders) as launcher:
            for line in launcher.stderr or ():
                write_line(line.decode(errors="replace").rstrip("\r\n"))
            if status := launcher.wait():
                raise SystemExit(status if status > 0 else 1)


def _prepare(args: Namespace) -> Solver:
    settings = read_solver(args.solver)
    override(settings, parse_overrides(args.set))
    settings.train_state.MergeFrom(pb.NetState(level=args.level, stage=args.stage))
    settings.MergeFrom(pb.SolverParameter(fork=args.fork))
    state = args.snapshot
    if state == _LATEST:
        state = _latest_state(snapshot_prefix(settings, Path(args.solver)))
    if state or args.weights:
        settings.weights[:] = [] if state else [str(locate(name, None)) for name in args.weights]
    wishes_gpu = settings.HasField("solver_mode") and pb.enum_name(settings, "solver_mode") == "GPU"
    wished = list(settings.rank_device_id) or [settings.device_id]
    options.select_device(args, wished if wishes_gpu else ())

    if (count := job().count) > 1:
        log(f"Training on {count} ranks; threads on this one: {get_num_threads()}")

    solver = Solver(settings, Path(args.solver))
    solver.reporters, solver.overwrite = (log_event,), args.overwrite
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
    if state:
        log(f"Resuming from {state}")
        solver.restore(state)
    for net in (solver.net, *solver.test_nets):
        net.debug_listeners.append(log_reading)
    return solver


def _latest_state(prefix: str) -> Path | None:
    if not (states := job().broadcast(None if job().rank else saved_states(prefix))):
        log(f"There is no snapshot at {prefix} yet, so training starts from the beginning")
        return None
    if job().rank == 0:
        newest = max(reversed(states), key=lambda state: state.stat().st_mtime_ns)
        if newest != states[-1]:
            log(f"{states[-1]} is the furthest on, but {newest} was written later", severity="W")
    return Path(states[-1])


@contextmanager
def _steering(effects: dict[str, str], actions: Mapping[str, Callable[[], None]]) -> Iterator[None]:
    by_number = {getattr(signal, name): effects[name] for name in effects if hasattr(signal, name)}

    def steer(number: int, _: object) -> None:
        if action := actions.get(by_number[number]):
            action()

    previous = {number: signal.signal(number, steer) for number in by_number}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
