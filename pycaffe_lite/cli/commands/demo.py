"""Train LeNet on a built-in sample of MNIST and export it to ONNX, offline."""

from argparse import ArgumentParser, Namespace
from contextlib import chdir
from itertools import count
from pathlib import Path
from time import perf_counter

import numpy as np

from pycaffe_lite.cli.progress import progress_bar
from pycaffe_lite.data import mnist
from pycaffe_lite.errors import FileError
from pycaffe_lite.export import export_onnx
from pycaffe_lite.files import reporting, write_bytes
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver import events, get_solver

_SOLVER, _DEPLOY = "lenet_demo_solver.prototxt", "lenet_deploy.prototxt"
_MODEL_FILES = (_SOLVER, "lenet_train_test.prototxt", _DEPLOY)
_ONNX = "lenet.onnx"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="a new or empty folder (default: lenet-demo)"
    )


def run(args: Namespace) -> None:
    start, folder = perf_counter(), _fresh_folder(args.output)
    train, test = mnist.read_folder(mnist.SAMPLE)
    print(f"Training LeNet on {len(train.labels):,} MNIST digits (LeCun, Cortes and Burges).")
    print("The first run also compiles the CPU kernels.", flush=True)
    with chdir(folder):
        for name in _MODEL_FILES:
            write_bytes(name, (_models() / "lenet" / name).read_bytes())
        for digits, path in zip((train, test), mnist.database_paths("data/mnist"), strict=True):
            mnist.write_database(digits, path)
        accuracy, weights, scale = _train()
        report = export_onnx(Net(_DEPLOY, pb.TEST, weights=weights), _ONNX)
        onnx_accuracy = _onnx_accuracy(test, scale)

    print(f"\nAccuracy on {len(test.labels):,} test digits")
    print(f"  in the net       {accuracy:.2%}")
    print(f"  in ONNX Runtime  {onnx_accuracy:.2%}  (outputs agree to {report.error:.0e})")
    print(f"\nDone in {perf_counter() - start:.0f} s. The files are in {folder.absolute()}")
    files = {"solver": _SOLVER, "net": _DEPLOY, "weights": str(weights), "ONNX": _ONNX}
    for role, name in files.items():
        print(f"  {role:8} {name}")


def _models() -> Path:
    """A wheel has the models inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[2]
    return package / "models" if (package / "models").is_dir() else package.parent / "models"


def _fresh_folder(wish: Path | None) -> Path:
    numbered = (Path("lenet-demo" if n == 1 else f"lenet-demo-{n}") for n in count(1))
    folder = wish or next(path for path in numbered if not path.exists())
    with reporting("create", folder):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FileError(f"{folder} is not empty; choose a new folder")
    return folder


def _train() -> tuple[float, Path, float]:
    """The final accuracy, the weights file, and the scale that pixels were given."""
    solver = get_solver(_SOLVER)
    accuracies: list[float] = []
    snapshots: list[Path] = []

    def report(event: events.Event) -> None:
        if isinstance(event, events.Tested):
            accuracies.extend(out.values[0] for out in event.outputs if out.name == "accuracy")
            print(
                f"  iteration {event.iteration:4}: test accuracy {accuracies[-1]:.2%}", flush=True
            )
        elif isinstance(event, events.Snapshotted):
            snapshots.append(event.weights)

    solver.listeners.append(report)
    with progress_bar(solver):
        solver.solve()
    return accuracies[-1], snapshots[-1], solver.net.layers[0].spec.transform_param.scale


def _onnx_accuracy(digits: mnist.Digits, scale: float) -> float:
    from pycaffe_lite.export.verify import open_session  # ONNX Runtime is slow to import.

    (probabilities,) = open_session(_ONNX).run(None, {"data": digits.images * np.float32(scale)})
    return float(np.mean(probabilities.argmax(axis=1) == digits.labels))
