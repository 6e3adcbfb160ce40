"""Log lines on stderr, in the format that parsers of Caffe's logs read."""

import sys
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from pycaffe_lite.net import Net
from pycaffe_lite.net.evaluation import Output
from pycaffe_lite.solver import Solver, events


def log(message: str, severity: str = "I") -> None:
    caller = sys._getframe(1)
    place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
    stamp = f"{severity}{datetime.now():%m%d %H:%M:%S.%f} {threading.get_native_id():5}"
    # A name from a user's file must not start a line of its own, or steer the terminal.
    text = "".join(c if c.isprintable() or c == "\t" else repr(c)[1:-1] for c in message)
    print(f"{stamp} {place}] {text}", file=sys.stderr, flush=True)


def log_net(net: Net) -> None:
    for node in net.nodes:
        tops = zip(node.layer.spec.top, node.top, strict=False)
        log(f"Set up {node.layer}: {', '.join(f'{name} {blob.shape}' for name, blob in tops)}")


def output_lines(outputs: Sequence[Output]) -> Iterator[str]:
    for output in outputs:
        weight = output.loss_weight
        for value in output.values:
            weighted = f" (* {weight:g} = {weight * value:g} loss)" if weight else ""
            yield f"{output.name} = {value:g}{weighted}"


def log_event(solver: Solver, event: events.Event) -> None:
    at = f"Iteration {event.iteration}"
    match event:
        case events.Started():
            log(f"Solving {solver.net.name}")
            log(f"Learning Rate Policy: {solver.param.lr_policy}")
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
            for number, line in enumerate(output_lines(event.outputs)):
                log(f"    Test net output #{number}: {line}")
        case events.Snapshotted():
            kind = "HDF5" if event.weights.suffix == ".h5" else "binary proto"
            log(f"Snapshotting to {kind} file {event.weights}")
            log(f"Snapshotting solver state to {kind} file {event.state}")
        case events.FinalLoss():
            log(f"{at}, loss = {event.loss:g}")
        case events.Finished():
            log("Optimization stopped early." if event.early else "Optimization Done.")
