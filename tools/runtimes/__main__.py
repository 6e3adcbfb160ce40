"""Runs the zoo's exports in each runtime, and writes the tables of docs/runtimes.md."""

import os
import re
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.net.comparing import TOLERANCE
from tests.support import ROOT
from tools.runtimes.comparing import error_of
from tools.runtimes.engines import ENGINES
from tools.runtimes.preparing import prepare
from tools.runtimes.zoo import CLASSIFIERS, OTHERS, Model

FOLDER = ROOT / ".runtimes/models"
PAGE = ROOT / "docs/runtimes.md"
FAILS, WRONG = "Fails", "**Wrong**"


def verdict(engine: str) -> str:
    """The error, if it is small enough. Each runtime gets a process, since some crash."""
    with Path(f"{engine}.log").open("w") as log:
        command = [sys.executable, "-m", "tools.runtimes.engines", engine]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        if subprocess.run(command, stdout=log, stderr=log, env=environment).returncode:
            return FAILS
    error = max(map(error_of, np.load("found.npz").values(), np.load("expected.npz").values()))
    return f"{error:.0e}".replace("e-0", "e-") if error <= TOLERANCE else WRONG


def row_of(model: Model, zoo: Path, reuse: bool) -> list[str]:
    folder = FOLDER / model.definition.replace("/", "-")
    if not (reuse and (folder / "expected.npz").exists()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with chdir(folder):
            prepare(model, zoo)
    with chdir(folder):
        row = [model.name, "Trained" if model.weights else "Random", model.judge]
        row += map(verdict, ENGINES)
    print(line_of(row), end="", flush=True)
    return row


def line_of(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def write_table(title: str, rows: list[list[str]]) -> None:
    """Replaces the table whose first cell is `title`."""
    engines = [f"{name} {version(package)}" for name, (package, _) in ENGINES.items()]
    head = [title, "Weights", "Held to", *engines]
    table = line_of(head) + "|---" * len(head) + "|\n" + "".join(map(line_of, rows))
    page = re.sub(rf"(?m)^\| {title} \|.*\n(\|.*\n)*", table, PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")


def main() -> None:
    parser = ArgumentParser(prog="make runtimes", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only models with one in their name or path")
    parser.add_argument("--reuse", action="store_true", help="keep the exports of the last run")
    args = parser.parse_args()
    if not os.environ.get("CAFFE_ZOO"):
        parser.error("CAFFE_ZOO must name the folder of the published models")
    zoo = Path(os.environ["CAFFE_ZOO"]).resolve()

    def is_chosen(model: Model) -> bool:
        return any(
            x.lower() in f"{model.name} {model.definition}".lower() for x in args.words or [""]
        )

    if not any(map(is_chosen, CLASSIFIERS + OTHERS)):
        parser.error(f"no model has {' or '.join(args.words)} in its name or path")
    backends.set_cpu_backend("numpy")  # A net runs twice, which is not worth compiling for.
    classifiers, others = (
        [row_of(model, zoo, args.reuse) for model in filter(is_chosen, models)]
        for models in (CLASSIFIERS, OTHERS)
    )
    if not args.words:
        write_table("Classifier", classifiers)
        write_table("Model", others)
    if failed := [row[0] for row in classifiers if FAILS in row or WRONG in row]:
        sys.exit(f"Every classifier should pass, but not: {'; '.join(failed)}. See {FOLDER}")


if __name__ == "__main__":
    main()
