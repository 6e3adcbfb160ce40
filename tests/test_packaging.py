"""The package, installed away from the checkout."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.data.samples import image_data, write_image_list
from tests.support import ROOT, write


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def test_importing_loads_nothing_heavy():
    loaded = run(sys.executable, "-c", "import sys, pycaffe_lite; print(*sys.modules)").split()
    heavy = {"numba", "onnx", "onnxruntime", "rich", "cv2", "h5py", "lmdb", "PIL", "scipy"}
    assert not heavy & set(loaded)


def test_opencv_is_no_dependency():
    """Its four distributions all write `cv2`, so ours would replace the user's."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name != "dev"]
    assert "opencv" not in str([project["dependencies"], extras])


def test_images_need_no_opencv():
    write_image_list()
    write("net.prototxt", image_data("new_height: 4 new_width: 5"))
    script = """
import sys
sys.modules["cv2"] = None
import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
assert main("convert_imageset --encode_type jpg images list.txt db".split()) == 0
print(caffe.Net("net.prototxt", caffe.TEST).forward()["data"].shape)
print(caffe.io.resize_image(caffe.io.load_image("images/0.png"), (2, 3)).shape)
"""
    assert run(sys.executable, "-c", script).splitlines() == ["(3, 3, 4, 5)", "(2, 3, 3)"]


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
