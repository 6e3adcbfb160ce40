"""Real Caffe, as a subprocess in the working folder."""

import json
import os
import subprocess
from contextlib import contextmanager
from inspect import getfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

PROBES = Path(__file__).with_name("probes.py")
CALLS = Path(__file__).with_name("calls.py")


class RealCaffe:
    def __init__(self, prefix):
        self.prefix = prefix

    def attempt(self, program, *args, **environment):
        launch = self._launch(program, args, environment)
        return subprocess.run(**launch, capture_output=True, text=True)

    @contextmanager
    def stream(self, script, *args, cwd):
        """The output of a Python script, while it runs."""
        launch = self._launch("python", [script, *args], {"GLOG_minloglevel": "2"})
        with subprocess.Popen(**launch, stdout=subprocess.PIPE, cwd=cwd) as process:
            yield process.stdout
        assert process.returncode == 0

    def _launch(self, program, args, environment):
        return {
            "args": [self.prefix / "bin" / program, *map(str, args)],
            "env": {**os.environ, "PYTHONPATH": "", "OPENBLAS_NUM_THREADS": "1", **environment},
        }

    def run(self, program, *args, **environment):
        """It must succeed. Returns its log."""
        done = self.attempt(program, *args, **environment)
        assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]}\n{done.stderr[-1000:]}"
        return done.stderr

    def probe(self, cases, save_as="results.npz"):
        Path("cases.json").write_text(json.dumps(cases))
        self.run("python", PROBES, "cases.json", save_as, GLOG_minloglevel="2")
        return read_results(save_as)

    def call(self, function, cases):
        """For each case, the arrays of `function(caffe, case)`, or None if Caffe refuses it.

        The function's module must run on Python 3.7, and import nothing of ours.
        """
        with TemporaryDirectory() as folder:
            Path(folder, "cases.json").write_text(json.dumps(cases))
            self.run("python", CALLS, getfile(function), function.__name__, folder)
            paths = [Path(folder, f"{number}.npz") for number in range(len(cases))]
            return [dict(np.load(path)) if path.exists() else None for path in paths]


def read_results(path):
    """Each case, with what real Caffe made of it."""
    with np.load(path) as stored:
        pairs = [(case, {}) for case in json.loads(str(stored["cases"]))]
        for key in stored.keys() - {"cases"}:
            number, name = key.split("|", 1)
            pairs[int(number)][1][name] = stored[key]
    return pairs
