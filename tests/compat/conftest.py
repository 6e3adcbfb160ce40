import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def command():
    """Runs pycaffe-lite in a process of its own, with `path` added to the module path."""

    def run(*words, status=0, path=""):
        folders = filter(None, [str(ROOT), path, os.getenv("PYTHONPATH")])
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
        words = [sys.executable, "-m", "pycaffe_lite", *map(str, words)]
        done = subprocess.run(words, capture_output=True, text=True, env=environment)
        assert done.returncode == status, done.stderr[-3000:]
        return done

    return run
