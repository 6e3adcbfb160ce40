"""Writing a run's curves for TensorBoard."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.files import reporting
from pycaffe_lite.solver import Solver, events
from pycaffe_lite.solver.update import makes_zeros
from pycaffe_lite.sparsity import measure_sparsity


@contextmanager
def writing_curves(solver: Solver, folder: Path | None) -> Iterator[None]:
    if folder is None or job().rank:
        yield
        return
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise CaffeError(
            "--tensorboard needs tensorboardX, which the `tensorboard` extra installs"
        ) from None
    with reporting("write curves in", folder):
        # The library would take a name like s3:x for an address. `purge_step` hides the points
        # that an interrupted run wrote after its last snapshot.
        writer = SummaryWriter(str(folder.absolute()), purge_step=solver.iter, flush_secs=10)

    def write(event: events.Event) -> None:
        for name, value in _points(solver, event):
            writer.add_scalar(name, value, event.iteration)

    solver.listeners.append(write)
    with closing(writer):
        yield


def _points(solver: Solver, event: events.Event) -> Iterator[tuple[str, float]]:
    if isinstance(event, events.Displayed):
        net, values = "train", {"learning_rate": event.rate}
    elif isinstance(event, events.Tested):
        net, values = f"test_{event.net_index}" if event.net_index else "test", {}
        if event.net_index == 0 and makes_zeros(solver.param):
            total = measure_sparsity(solver.net).total
            values["exact_zeros"] = total.zeros / max(1, total.weights)
    else:
        return
    values |= {x.name: float(x.values[0]) for x in event.outputs if len(x.values) == 1}
    values["total_loss"] = event.loss
    yield from ((f"{net}/{name}", value) for name, value in values.items())
