"""A progress bar for training, shown only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pycaffe_lite.core.ranks import job
from pycaffe_lite.solver import Solver, events


@contextmanager
def progress_bar(solver: Solver) -> Iterator[None]:
    if job().rank or not sys.stderr.isatty():
        yield
        return
    from rich import console, progress

    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}"),
        console=console.Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,
        transient=True,
    ) as bar:
        task = bar.add_task("starting", total=solver.param.max_iter, completed=solver.iter)

        def advance(event: events.Event) -> None:
            if isinstance(event, events.Stepped):
                bar.update(task, completed=event.iteration, description=f"loss {event.loss:.4f}")

        solver.listeners.append(advance)
        try:
            yield
        finally:
            solver.listeners.remove(advance)
