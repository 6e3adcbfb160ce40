"""Saving the last good iteration when an error ends training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from pycaffe_lite.core.ranks import Interrupted, Ranks
from pycaffe_lite.errors import CaffeError, SolverError
from pycaffe_lite.net import Net
from pycaffe_lite.solver.checkpoint import Checkpoint
from pycaffe_lite.solver.events import Warned
from pycaffe_lite.solver.snapshots import Snapshots


class Diverged(SolverError):
    """The weights themselves have gone bad, so they are not worth a snapshot."""


def bad_loss(loss: float, iteration: int, net: Net) -> SolverError:
    """Tells a bad batch, after which the run can be saved, from bad weights."""
    found = f"the loss is {loss} at iteration {iteration}"
    for source in (node for node in net.nodes if not node.bottom and not node.layer.blobs):
        if not all(np.isfinite(blob.values.read_on_host()).all() for blob in source.top):
            return SolverError(f"{found}; the batch of {source.layer} is not all finite")
    return Diverged(f"{found}; check the data, or try a lower base_lr or clip_gradients")


class Rescue:
    def __init__(self, checkpoint: Checkpoint, snapshots: Snapshots, ranks: Ranks) -> None:
        self._checkpoint, self._snapshots, self._ranks = checkpoint, snapshots, ranks
        self.is_updating = False
        """An error in the middle of an update leaves no good weights to save."""
        self.longest_iteration = 0.0
        """In seconds. Other ranks may take that long to notice this one's error."""

    @contextmanager
    def guarding(self, iteration: Callable[[], int]) -> Iterator[None]:
        """After an error on any rank, all ranks undo the unfinished iteration and save the run."""
        self._checkpoint.is_held = self.is_updating = False
        try:
            yield
        except Interrupted as interruption:
            self._save(iteration(), interruption)
            self._ranks.await_failure()
            raise
        except (Exception, SystemExit) as error:
            is_lost = self.is_updating or isinstance(error, Diverged)
            if not is_lost and self._ranks.interrupt(2 * self.longest_iteration):
                self._save(iteration(), error)
            raise

    def _save(self, iteration: int, error: BaseException) -> None:
        snapshots = self._snapshots
        try:
            if self._checkpoint.is_held:
                self._checkpoint.undo()
            if self._ranks.any(snapshots.are_wanted and iteration != snapshots.last_saved):
                _, state = snapshots.save(iteration)
                error.add_note(f"The run up to iteration {iteration} is in {state}")
        except CaffeError as failure:  # The first error is the one to raise.
            message = f"Iteration {iteration} could not be saved: {failure}"
            snapshots.emit(Warned(iteration, message))
