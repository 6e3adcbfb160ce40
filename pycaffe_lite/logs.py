"""Log lines on stderr, in the format that parsers of Caffe's logs read."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TextIO

from pycaffe_lite.core.ranks import job
from pycaffe_lite.files import reporting
from pycaffe_lite.net import Net, debug
from pycaffe_lite.net.evaluation import Output
from pycaffe_lite.solver import Solver, events
from pycaffe_lite.solver.update import makes_zeros
from pycaffe_lite.sparsity import measure_sparsity

_SEVERITIES = "IWEF"
_ERRORS = _SEVERITIES.index("E")


class _Settings:
    least_severity: int = 0
    copy: Path | None = None
    """A file that gets the lines too."""


SETTINGS = _Settings()


@contextmanager
def logging_as_asked(folder: str | None, least_severity: int) -> Iterator[None]:
    """With a folder, the lines also go into a new file there. Only rank 0 logs more than errors."""
    if job().rank:
        folder, least_severity = None, max(least_severity, _ERRORS)
    if folder:
        with reporting("write logs in", folder):
            Path(folder).mkdir(parents=True, exist_ok=True)
        SETTINGS.copy = Path(folder, f"caffe.log.INFO.{datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}")
    SETTINGS.least_severity = least_severity
    try:
        yield
    finally:
        SETTINGS.least_severity, SETTINGS.copy = 0, None


def init_log(level: int | None = None, stderr: bool = True) -> None:
    """Makes all solvers log their progress. Level 1 keeps only warnings, and 2 only errors."""
    if level is not None:
        SETTINGS.least_severity = level
    Solver.reporters = (log_event,) if stderr else ()


def log(message: str, severity: str = "I") -> None:
    """Writes one line."""
    if _SEVERITIES.index(severity) < SETTINGS.least_severity:
        return
    caller = sys._getframe(1)
    place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
    stamp = f"{severity}{datetime.now():%m%d %H:%M:%S.%f} {threading.get_native_id():5}"
    line = f"{stamp} {place}] {printable(message)}"
    write_line(line)
    if copy := SETTINGS.copy:
        with reporting("write", copy), copy.open("a", encoding="utf-8") as file:
            print(line, file=file)


def write_line(line: str) -> None:
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:  # Ctrl-C has ended `tee`, or the terminal has closed. The run must not be lost.
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Discards all that is written from now on, and what a failed write left in the buffer."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    """A name from a user's file must not start a line of its own, or steer the terminal."""
    return "".join(c if c.isprintable() or c == "\t" else repr(c)[1:-1] for c in text)


def log_net(net: Net) -> None:
    for node in net.nodes:
        tops = zip(node.layer.spec.top, node.top, strict=False)
        log(f"Set up {node.layer}: {', '.join(f'{name} {blob.shape}' for name, blob in tops)}")


def log_reading(reading: debug.Reading) -> None:
    if isinstance(reading, debug.Magnitude):
        direction, part = ("Backward", "diff") if reading.backward else ("Forward", "data")
        blob = f"{reading.role} blob {reading.blob}"
        log(f"    [{direction}] Layer {reading.layer}, {blob} {part}: {reading.value:g}")
    else:
        l1, l2 = (f"({data:g}, {diff:g})" for data, diff in (reading.l1, reading.l2))
        log(f"    [Backward] All net params (data, diff): L1 norm = {l1}; L2 norm = {l2}")


def output_lines(outputs: Sequence[Output]) -> Iterator[str]:
    for output in outputs:
        weight = output.loss_weight
        for value in output.values:
            weighted = f" (* {weight:g} = {weight * value:g} loss)" if weight else ""
            yield f"{output.name} = {value:g}{weighted}"


def log_remarks(outputs: Sequence[Output]) -> None:
    for output in outputs:
        for remark in output.remarks:
            log(remark.text, severity="W" if remark.is_warning else "I")


def log_event(solver: Solver, event: events.Event) -> None:
    at = f"Iteration {event.iteration}"
    match event:
        case events.Started():
            log(f"Solving {solver.net.name}")
            log(f"Learning Rate Policy: {solver.param.lr_policy}")
        case events.Regrouped(before=before, now=now):
            log(
                f"The state was saved by {before} rank{'s' * (before > 1)} and resumes on {now}. "
                f"Data goes on from the next record, but an iteration takes {now}/{before} as many",
                severity="W",
            )
        case events.SameBatch():
            log(
                "All the ranks had the same batch. A Python layer, or a script that fills an "
                "Input, must pick its items by caffe.solver_rank() and caffe.solver_count()",
                severity="W",
            )
        case events.Displayed(iterations=count, seconds=seconds):
            speed = f"{count / seconds if seconds else 0:g} iter/s, {seconds:g}s"
            log(f"{at} ({speed}/{solver.param.display} iters), loss = {event.loss:g}")
            for number, line in enumerate(output_lines(event.outputs)):
                log(f"    Train net output #{number}: {line}")
            log(f"{at}, lr = {event.rate:g}")
        case events.TestStarted():
            log(f"{at}, Testing net (#{event.net_index})")
        case events.Tested():
            if solver.param.test_compute_loss:
                log(f"Test loss: {event.loss:g}")
            log_remarks(event.outputs)
            for number, line in enumerate(output_lines(event.outputs)):
                log(f"    Test net output #{number}: {line}")
            if event.net_index == 0 and makes_zeros(solver.param):
                total = measure_sparsity(solver.net).total
                share = total.zeros / max(1, total.weights)
                log(f"    Exact zeros: {total.zeros} of {total.weights} weights ({share:.2%})")
        case events.Snapshotted():
            kind = "HDF5" if event.weights.suffix == ".h5" else "binary proto"
            log(f"Snapshotting to {kind} file {event.weights}")
            log(f"Snapshotting solver state to {kind} file {event.state}")
        case events.Warned():
            log(event.message, severity="W")
        case events.FinalLoss():
            log(f"{at}, loss = {event.loss:g}")
        case events.Finished():
            log("Optimization stopped early." if event.early else "Optimization Done.")
