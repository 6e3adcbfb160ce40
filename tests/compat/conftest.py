import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def command():
    """Runs pycaffe-lite in a process of its own, with only `path` as the user's module path."""

    def run(*words, status=0, path=""):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), path]))}
        words = [sys.executable, "-m", "pycaffe_lite", *map(str, words)]
        done = subprocess.run(words, capture_output=True, text=True, env=environment)
        assert done.returncode == status, done.stderr[-3000:]
        return done

    return run
