"""The package, installed away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def test_importing_loads_nothing_heavy():
    loaded = run(sys.executable, "-c", "import sys, pycaffe_lite; print(*sys.modules)").split()
    assert not {"numba", "onnx", "onnxruntime", "rich", "cv2", "h5py"} & set(loaded)


def test_the_demo_runs_from_a_wheel_and_from_git(request):
    if not request.config.getoption("--packaging"):
        pytest.skip("needs --packaging")
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "fresh")
    for number, source in enumerate([*Path("dist").glob("*.whl"), f"git+{ROOT.as_uri()}"], 1):
        run("fresh/bin/pip", "install", "--no-compile", source)
        assert "in ONNX Runtime" in run("fresh/bin/pycaffe-lite", "demo", "--output", number)
        run("fresh/bin/pip", "uninstall", "--yes", "pycaffe-lite")
    assert len(list(Path().glob("*/lenet.onnx"))) == 2
