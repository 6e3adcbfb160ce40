"""The training loop."""

from collections import deque
from collections.abc import Callable
from copy import copy
from math import isfinite
from os import fsdecode
from pathlib import Path
from time import perf_counter

from pycaffe_lite.core.random import STREAM, set_random_seed
from pycaffe_lite.core.ranks import ALONE, job
from pycaffe_lite.errors import SolverError, locating
from pycaffe_lite.files import AnyPath, locate
from pycaffe_lite.net import Net
from pycaffe_lite.net.evaluation import Evaluation, read_outputs
from pycaffe_lite.net.weights import LoadReport
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver import events
from pycaffe_lite.solver.agreement import check_same_settings, have_same_batch
from pycaffe_lite.solver.exchange import Exchange
from pycaffe_lite.solver.memory import require_for_training
from pycaffe_lite.solver.nets import build_nets
from pycaffe_lite.solver.progress import restore_progress, save_progress
from pycaffe_lite.solver.rates import Schedule
from pycaffe_lite.solver.snapshots import Snapshots, snapshot_prefix
from pycaffe_lite.solver.update import Updater, check_update_settings

COUNTS = ("iter_size", "average_loss")


class Solver:
    """Trains `net` as `param` says. Paths in `param` may be relative to `defined_in`.

    Among several ranks, each has a solver, and all make the same calls to theirs.
    """

    reporters: tuple[Callable[["Solver", events.Event], None], ...] = ()
    """Listeners that are also given the solver. Set on the class, they hear all of rank 0's."""

    def __init__(self, param: pb.SolverParameter, defined_in: Path | None = None) -> None:
        self.param, self._ranks = param, job()
        with locating(defined_in):
            for field in COUNTS:
                check_count(param, field)
            check_update_settings(param)
            check_same_settings(param, self._ranks)
            self._schedule = Schedule(param)
        if param.random_seed >= 0:
            set_random_seed(param.random_seed)
        if self._ranks.rank:  # Rank 0 draws what a lone process would.
            set_random_seed(STREAM.word() + self._ranks.rank)
        self.net, self.test_nets = build_nets(param, defined_in)
        self.loaded: dict[Path, LoadReport] = {}
        """What each of the `weights` files gave the training net."""
        for name in weights_files(param):
            self._load(locate(name, defined_in))
        self._exchange = Exchange(self._ranks, self.net.parameters, param.clip_gradients >= 0)
        self._exchange.spread_weights()

        self.iter = 0
        """The number of finished updates."""
        self.listeners: list[Callable[[events.Event], None]] = []
        self._on_start: list[Callable[[], object]] = []
        self._on_gradients_ready: list[Callable[[], object]] = []
        self._updater = Updater(param, self.net.parameters)
        with locating(defined_in):
            require_for_training(self.net, self.test_nets, self._updater.history)
        prefix, nets = snapshot_prefix(param, defined_in), [self.net, *self.test_nets]
        self._snapshots = Snapshots(param, prefix, nets, self._schedule, self._updater, self._ranks)
        self._losses: deque[float] = deque()
        self._last_display = (0, perf_counter())
        self._stop_requested = self._snapshot_requested = False
        self._snapshots_checked = self._batch_checked = self._has_begun = False

    @property
    def lr(self) -> float:
        """The learning rate of the next update."""
        return copy(self._schedule).advance(self.iter)

    def step(self, iterations: int) -> None:
        """Runs that many updates, with the tests and snapshots that fall due."""
        if not self._snapshots_checked and self.param.snapshot:
            self._check_snapshots()
        self._run(iterations)
        self._stop_requested = False

    def apply_update(self) -> None:
        """Makes one update from the gradients that the parameters now hold."""
        for parameter, history in zip(self.net.parameters, self._updater.history, strict=False):
            if parameter.blob.shape != history.shape:
                raise SolverError(f"{parameter.owner}: its {history.shape} blob was reshaped")
        self._exchange.average()
        self._updater.apply(self._schedule.advance(self.iter), self.iter)
        self.iter += 1

    def add_callback(
        self, on_start: Callable[[], object], on_gradients_ready: Callable[[], object]
    ) -> None:
        """In each iteration, the first is called before the passes and the second after them."""
        self._on_start.append(on_start)
        self._on_gradients_ready.append(on_gradients_ready)

    def share_weights(self, net: Net) -> None:
        """Makes `net` use the weights that are being trained."""
        net.share_with(self.net)

    def solve(self, resume_file: AnyPath | None = None) -> None:
        """Trains up to `max_iter`, then takes the last snapshot and runs the last test."""
        p, self._stop_requested = self.param, False
        if resume_file is not None:
            self.restore(resume_file)
        if p.snapshot or p.snapshot_after_train:
            self._check_snapshots()
        self._emit(events.Started(self.iter))
        start = self.iter
        self._run(p.max_iter - self.iter)
        just_saved = self._due(p.snapshot) and self.iter > start
        if p.snapshot_after_train and not just_saved:
            self.snapshot()
        if self._due(p.display) and not self._stopping():
            loss = self._exchange.mean(self.net.run_forward())
            self._emit(events.FinalLoss(self.iter, self._smoothed(loss)))
        if self._due(p.test_interval) and not self._stopping():
            self.test_all()
        self._emit(events.Finished(self.iter, early=self._stopping()))
        self._stop_requested = False

    def test_all(self) -> None:
        """Runs each test net for its `test_iter` batches, from where it last stopped."""
        for index, net in enumerate(self.test_nets):
            self._emit(events.TestStarted(self.iter, index))
            evaluation = Evaluation(net)
            for _ in range(self.param.test_iter[index]):
                if self._stop_requested:
                    return
                evaluation.run_batch()
            self._emit(events.Tested(self.iter, index, evaluation.loss, evaluation.outputs))

    def snapshot(self) -> tuple[Path, Path]:
        """Writes the weights and the state, and returns their paths."""
        weights, state = self._snapshots.save(self.iter)
        self._snapshot_requested = False  # Only now: a job's signal may reach this rank late.
        self._emit(events.Snapshotted(self.iter, weights, state))
        return weights, state

    def restore(self, state_file: AnyPath) -> None:
        state = self._snapshots.restore(fsdecode(state_file))
        self.iter, self._has_begun = state.iter, True
        before, now = 1 + len(state.other_ranks), self._ranks.count
        if before != now and state.HasField("type"):  # Caffe's states do not tell.
            self._emit(events.Regrouped(self.iter, before, now))

    def request_stop(self) -> None:
        """Ends `step` or `solve` after this iteration, on every rank.

        Like `request_snapshot`, it is safe in a signal handler or a listener.
        """
        self._stop_requested = True

    def request_snapshot(self) -> None:
        """Takes a snapshot after this iteration. One rank's request is enough."""
        self._snapshot_requested = True

    def _check_snapshots(self) -> None:
        self._snapshots.check_spares(self.loaded, after=self.iter)
        self._snapshots.check_writable()
        self._snapshots_checked = True

    def _run(self, iterations: int) -> None:
        p, end = self.param, self.iter + iterations
        self._losses = deque(maxlen=p.average_loss)
        self._last_display = (self.iter, perf_counter())
        if not self._has_begun:  # A script may have changed them since they were made.
            self._exchange.spread_weights()
            self._has_begun = True
        while self.iter < end and not self._stopping():
            if self._due(p.test_interval) and (self.iter or p.test_initialization):
                # A run that stops here will test again when it goes on, so undo this test.
                save_progress(untested := pb.SolverState(), self.test_nets, ALONE)
                self.test_all()
                if self._stopping():
                    restore_progress(untested, self.test_nets, rank=0)
                    break
            self._iterate()
            if self._due(p.snapshot) or self._ranks.any(self._snapshot_requested):
                self.snapshot()

    def _stopping(self) -> bool:
        return self._ranks.any(self._stop_requested)

    def _iterate(self) -> None:
        self.net.debug_info = self.param.debug_info and self._due(self.param.display)
        self.net.clear_param_diffs()
        for callback in self._on_start:
            callback()
        loss = 0.0
        for _ in range(self.param.iter_size):
            loss += self.net.run_forward() / self.param.iter_size
            self.net.run_backward()
        if not isfinite(loss):
            raise SolverError(
                f"the loss is {loss} at iteration {self.iter}; "
                "check the data, or try a lower base_lr or clip_gradients"
            )
        if not self._batch_checked:
            self._batch_checked = True
            if have_same_batch(self.net, self._ranks):
                self._emit(events.SameBatch(self.iter))
        loss = self._exchange.average(loss)
        for callback in self._on_gradients_ready:
            callback()
        loss, rate = self._smoothed(loss), self._schedule.advance(self.iter)
        if self._due(self.param.display):
            (since, then), now = self._last_display, perf_counter()
            self._last_display = (self.iter, now)
            outputs = read_outputs(self.net)
            self._emit(
                events.Displayed(self.iter, loss, outputs, rate, self.iter - since, now - then)
            )
        self._updater.apply(rate, self.iter)
        self.iter += 1
        self._emit(events.Stepped(self.iter, loss))

    def _load(self, weights: Path) -> None:
        self.loaded[weights] = report = self.net.copy_from(weights)
        for net in self.test_nets:
            if not net.params.keys().isdisjoint(report.ignored):  # Layers of its own.
                net.copy_from(weights)

    def _smoothed(self, loss: float) -> float:
        self._losses.append(loss)
        return sum(self._losses) / len(self._losses)

    def _due(self, interval: int) -> bool:
        return interval > 0 and self.iter % interval == 0

    def _emit(self, event: events.Event) -> None:
        for reporter in self.reporters if self._ranks.rank == 0 else ():
            reporter(self, event)
        for listener in self.listeners:
            listener(event)

    def __repr__(self) -> str:
        return f"<Solver {self.param.type} on {self.net.name!r}, at iteration {self.iter}>"


def check_count(p: pb.SolverParameter, field: str) -> None:
    if getattr(p, field) < 1:
        raise SolverError(f"{field} must be at least 1, not {getattr(p, field)}")


def weights_files(p: pb.SolverParameter) -> list[str]:
    """Each entry of `weights` may be a comma-separated list."""
    return list(filter(None, map(str.strip, ",".join(p.weights).split(","))))
