import os
from pathlib import Path

import pytest

from pycaffe_lite import backends
from tests import devices
from tests.forks.opencv4 import OpenCV4
from tests.parity.real_caffe import RealCaffe


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail tests that would be skipped")
    parser.addoption("--packaging", action="store_true", help="also build and install the package")
    parser.addoption(
        "--gpu", action="store_true", help="run only the device's tests, on a real GPU"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu"):
        config.hook.pytest_deselected(items=[item for item in items if not uses_device(item)])
        items[:] = filter(uses_device, items)


def uses_device(item):
    chosen = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    return chosen == "device" or "device" in item.fixturenames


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


@pytest.fixture
def device(request):
    """Runs a test in GPU mode: on a real one under --gpu, and else on the stand-ins."""
    ops = devices.real() if request.config.getoption("--gpu") else devices.stand_in()
    with backends.using(ops):
        yield ops


@pytest.fixture(params=["cpu", "numpy", "device"])
def backend(request):
    """Runs a test on the tuned CPU kernels, on the reference ones, and on the GPU's."""
    if request.param == "device":
        chosen = devices.with_caffes_masks(request.getfixturevalue("device"))
    else:
        chosen = backends.cpu_backend(request.param)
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


@pytest.fixture(scope="session")
def fork_cases():
    return folder_from("FORK_CASES")


@pytest.fixture(scope="session")
def wild():
    return folder_from("CAFFE_WILD")
