import os
from pathlib import Path

import pytest

from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests import strict_device
from tests.forks.opencv4 import OpenCV4
from tests.parity.real_caffe import RealCaffe


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail tests that would be skipped")
    parser.addoption("--packaging", action="store_true", help="also build and install the package")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    backends.set_cpu_backend("cpu")
    backends.set_mode_cpu()


@pytest.fixture(params=["cpu", "numpy", "device"])
def backend(request):
    """Runs a test on the tuned kernels, on the reference ones, and on a stand-in for CuPy."""
    name = request.param
    chosen = Backend(strict_device.xp) if name == "device" else backends.cpu_backend(name)
    with backends.using(chosen):
        yield chosen


def folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_caffe():
    return RealCaffe(folder_from("CAFFE_PREFIX"))


@pytest.fixture(scope="session")
def opencv4():
    return OpenCV4(folder_from("OPENCV4_PYTHON"))


@pytest.fixture(scope="session")
def mnist_dir():
    return folder_from("MNIST_DIR")


@pytest.fixture(scope="session")
def zoo():
    return folder_from("CAFFE_ZOO")
