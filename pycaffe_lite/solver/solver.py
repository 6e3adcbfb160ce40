"""The training loop."""

from collections import deque
from collections.abc import Callable
from math import isfinite
from os import fsdecode
from pathlib import Path
from time import perf_counter

from pycaffe_lite.core.random import STREAM, set_random_seed
from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import locating
from pycaffe_lite.files import AnyPath, locate
from pycaffe_lite.net import Net
from pycaffe_lite.net.evaluation import Evaluation, Scores, read_outputs, scores_of
from pycaffe_lite.net.memory import require_for_training
from pycaffe_lite.net.weights import LoadReport
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver import events
from pycaffe_lite.solver.agreement import check_same_settings, have_same_batch
from pycaffe_lite.solver.checkpoint import Checkpoint
from pycaffe_lite.solver.earlier import EarlierRuns
from pycaffe_lite.solver.exchange import Exchange
from pycaffe_lite.solver.nets import build_nets
from pycaffe_lite.solver.noise import noisy_weights
from pycaffe_lite.solver.rescue import Rescue, bad_loss
from pycaffe_lite.solver.settings import check_edits, check_settings, weights_files
from pycaffe_lite.solver.snapshots import Snapshots, check_writable, snapshot_prefix
from pycaffe_lite.solver.update import Updater


class Solver:
    """Trains `net` as `param` says. Paths in `param` may be relative to `defined_in`.

    Among several ranks, each has a solver, and all make the same calls to theirs.
    """

    reporters: tuple[Callable[["Solver", events.Event], None], ...] = ()
    """Listeners on rank 0 that also get the solver. Set on the class, they hear every solver."""
    overwrite = False
    """Whether a snapshot replaces another run's of the same name, without moving that aside."""

    def __init__(self, param: pb.SolverParameter, defined_in: Path | None = None) -> None:
        self.param, self._defined_in, self._ranks = param, defined_in, job()
        # A script may edit `param`. Training reads this copy, which takes only checked edits.
        self._settings, self._checked_param = pb.copy_of(param), param.SerializePartialToString()
        with locating(defined_in):
            check_settings(param)
            check_same_settings(param, self._ranks)
        if param.random_seed >= 0:
            set_random_seed(param.random_seed)
        if self._ranks.rank:  # Rank 0 draws what a lone process would.
            set_random_seed(STREAM.word() + self._ranks.rank)
        self.net, self.test_nets = build_nets(param, defined_in)
        self.loaded: dict[Path, LoadReport] = {}
        """What each of the `weights` files gave the training net."""
        for name in weights_files(param):
            self._load(locate(name, defined_in))
        self._exchange = Exchange(self._ranks, self.net.parameters, self._settings)
        self._exchange.spread_weights()

        self.iter = 0
        """The number of finished updates."""
        self.listeners: list[Callable[[events.Event], None]] = []
        self._on_start: list[Callable[[], object]] = []
        self._on_gradients_ready: list[Callable[[], object]] = []
        self._updater = Updater(self._settings, self.net)
        prefix, nets = snapshot_prefix(param, defined_in), [self.net, *self.test_nets]
        with locating(defined_in):
            require_for_training([net.nodes for net in nets], self._updater.buffers())
        earlier = EarlierRuns(lambda: self.overwrite)
        self._snapshots = Snapshots(
            self._settings, prefix, nets, self._updater, self._ranks, self._emit, earlier
        )
        self._checkpoint = Checkpoint(self.net, self.test_nets)
        self._rescue = Rescue(self._checkpoint, self._snapshots, self._ranks)
        self._losses: deque[float] = deque()
        self._last_display = (0, perf_counter())
        self._stop_requested = self._batch_checked = False

    @property
    def lr(self) -> float:
        """The learning rate of the next update."""
        self._take_settings()
        return self._updater.schedule.rate(self.iter)

    def step(self, iterations: int) -> None:
        """Runs that many updates, with the tests and snapshots that fall due."""
        self._run(self.iter + iterations)
        self._stop_requested = False

    def apply_update(self) -> None:
        """Makes one update from the gradients that the parameters now hold."""
        self._updater.check_shapes()
        self._exchange.begin()
        self._take_edits()
        self._exchange.average()
        self._update(self._settings.iter_size)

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
        p, self._stop_requested = self._settings, False
        if resume_file is not None:
            self.restore(resume_file)
        self._take_settings()
        if self._snapshots.are_wanted:
            self._snapshots.check(self.loaded, self.iter)
            self._snapshots.check_unprotected(self.iter, p.max_iter, final=p.snapshot_after_train)
        self._emit(events.Started(self.iter))
        start = self.iter
        self._run(None)
        just_saved = self._due(p.snapshot) and self.iter > start
        if p.snapshot_after_train and not just_saved:
            self._snapshots.save(self.iter)
        if self._due(p.display) and not self._stopping():
            loss = self._exchange.mean(self.net.run_forward())
            self._emit(events.FinalLoss(self.iter, self._smoothed(loss)))
        if self._due(p.test_interval) and not self._stopping():
            self.test_all()
        self._emit(events.Finished(self.iter, early=self._stopping()))
        self._stop_requested = False

    def test_all(self) -> list[Scores]:
        """Runs each test net for its `test_iter` batches, from where it last stopped.

        Returns the scores of each net that it finished. Among ranks, only rank 0 has test nets.
        """
        self._take_settings()
        scores: list[Scores] = []
        for index, net in enumerate(self.test_nets):
            self._emit(events.TestStarted(self.iter, index))
            net.share_with(self.net)  # A script may have put other blobs in the layers.
            evaluation = Evaluation(net, self._settings)
            for _ in range(self._settings.test_iter[index]):
                if self._stop_requested:
                    return scores
                evaluation.run_batch()
            outputs = evaluation.outputs
            self._emit(events.Tested(self.iter, index, evaluation.loss, outputs))
            scores.append(scores_of(outputs))
        return scores

    def snapshot(self) -> tuple[Path, Path]:
        """Writes the weights and the state, and returns their paths."""
        self._take_edits()
        self._snapshots.refuse_protected(self.iter)
        return self._snapshots.save(self.iter)

    def restore(self, state_file: AnyPath) -> None:
        self._take_settings()
        state = self._snapshots.restore(fsdecode(state_file))
        self.iter = state.iter
        self._checkpoint.is_held = False
        self._exchange.watch_weights()
        before, now = 1 + len(state.other_ranks), self._ranks.count
        if before != now and state.HasField("type"):  # Caffe's states record no ranks.
            self._emit(events.Regrouped(self.iter, before, now))

    def request_stop(self) -> None:
        """Ends `step` or `solve` after this iteration, on every rank.

        Like `request_snapshot`, it is safe in a signal handler or a listener.
        """
        self._stop_requested = True

    def request_snapshot(self) -> None:
        """Takes a snapshot after this iteration. One rank's request is enough."""
        self._snapshots.is_requested = True

    def _take_settings(self) -> None:
        """Checks any edits to `param`, and puts them into effect."""
        if (given := self.param.SerializePartialToString()) == self._checked_param:
            return
        edited = check_edits(self._settings, self.param)
        if "snapshot_prefix" in edited:
            prefix = snapshot_prefix(self.param, self._defined_in)
            if self._ranks.rank == 0:
                check_writable(prefix)
            self._snapshots.prefix = prefix
        if any(name.startswith("snapshot") for name in edited):
            self._snapshots.is_checked = False
        for net in self.test_nets if "debug_info" in edited else ():
            net.debug_info = self.param.debug_info
        self._losses = deque(self._losses, maxlen=self.param.average_loss)
        self._settings.CopyFrom(self.param)
        self._checked_param = given

    def _take_edits(self) -> None:
        """Takes in a script's edits to settings and weights. All ranks must call it together."""
        self._take_settings()
        self._exchange.share_edits()

    def _run(self, end: int | None) -> None:
        """Trains up to that iteration or, without one, to `max_iter`, which may yet be edited."""
        with self.net.one_thread, self._rescue.guarding(lambda: self.iter):
            self._loop(end)

    def _loop(self, end: int | None) -> None:
        p = self._settings
        self._losses = deque(maxlen=p.average_loss)
        self._last_display = (self.iter, perf_counter())
        self._exchange.begin()
        self._take_edits()
        if end is not None:
            self._snapshots.check_unprotected(self.iter, end, final=False)
        while self.iter < (p.max_iter if end is None else end) and not self._stopping():
            if not self._snapshots.is_checked and p.snapshot:
                self._snapshots.check(self.loaded, self.iter)
            testing = self._due(p.test_interval) and bool(self.iter or p.test_initialization)
            self._checkpoint.take(testing=testing)
            if testing:
                self.test_all()
                if self._stopping():  # A resumed run will do this test again, in full.
                    self._checkpoint.undo_tests()
                    break
            self._iterate()
            self._take_edits()
            if self._due(p.snapshot) or self._ranks.any(self._snapshots.is_requested):
                self._snapshots.save(self.iter)

    def _stopping(self) -> bool:
        return self._ranks.any(self._stop_requested)

    def _iterate(self) -> None:
        p, start = self._settings, perf_counter()
        self.net.clear_param_diffs()
        for callback in self._on_start:
            callback()
        self._take_edits()
        self.net.debug_info = p.debug_info and self._due(p.display)
        loss, passes = 0.0, p.iter_size
        with noisy_weights(self.net.parameters, p.weight_noise):
            for _ in range(passes):
                loss += self.net.run_forward() / passes
                self.net.run_backward()
                if not isfinite(loss):
                    raise bad_loss(loss, self.iter, self.net)
        if not self._batch_checked:
            self._batch_checked = True
            if have_same_batch(self.net, self._ranks):
                self._emit(events.SameBatch(self.iter))
        loss = self._exchange.average(loss)
        if self._on_gradients_ready:
            self._exchange.watch_gradients()
        for callback in self._on_gradients_ready:
            callback()
        self._updater.schedule.note_loss(loss, self.iter)
        loss, rate = self._smoothed(loss), self.lr
        if self._due(p.display):
            (since, then), now = self._last_display, perf_counter()
            self._last_display = (self.iter, now)
            outputs = read_outputs(self.net)
            self._emit(
                events.Displayed(self.iter, loss, outputs, rate, self.iter - since, now - then)
            )
        self._take_edits()  # After this, every rank knows that all the others will update too.
        self._update(passes)
        self._rescue.longest_iteration = max(self._rescue.longest_iteration, perf_counter() - start)
        self._emit(events.Stepped(self.iter, loss))

    def _update(self, passes: int) -> None:
        rate = self._updater.schedule.rate(self.iter)
        self._rescue.is_updating, self._checkpoint.is_held = True, False
        self._updater.apply(rate, self.iter, passes)
        self._exchange.watch_weights()
        self.iter += 1
        self._rescue.is_updating = False

    def _load(self, weights: Path) -> None:
        skip_misfits = self._settings.ignore_shape_mismatch
        self.loaded[weights] = report = self.net.copy_from(weights, skip_misfits=skip_misfits)
        for net in self.test_nets:
            if not net.params.keys().isdisjoint(report.ignored):  # Layers of its own.
                net.copy_from(weights, skip_misfits=skip_misfits)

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
