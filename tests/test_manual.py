"""The tutorials work as they are written, and the manual's links lead somewhere."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from matplotlib.cbook import get_sample_data

from pycaffe_lite.backends import threads
from pycaffe_lite.cli.main import main
from tests.manual import follow
from tests.plugins.test_plugins import forgetting_plugins  # noqa: F401
from tests.support import ROOT


@pytest.fixture
def here(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(threads, "own_cores", lambda: 1)  # So any machine sums in one order.

    def execute(words):
        program, *arguments = words
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            assert (program, main(arguments)) == ("pycaffe-lite", 0), capsys.readouterr().err
        output = capsys.readouterr()
        return output.err + output.out

    return execute


def test_a_first_model_and_the_tutorials_that_build_on_it(here):
    follow("docs/tutorials/first-model.md", here)
    follow("docs/tutorials/small.md", here)
    assert Path("small.onnx").stat().st_size < Path("digits.onnx").stat().st_size / 8
    follow("docs/tutorials/layer.md", here)


def test_fine_tuning(here, zoo):
    for name in ("cifar10_quick.prototxt", "cifar10_quick_iter_5000.caffemodel"):
        shutil.copy(zoo / "cifar10_quick_v1" / name, name)
    follow("docs/tutorials/fine-tune.md", here)


def test_converting(here, zoo):
    for name in ("yufacedetectnet-open-v1.prototxt", "yufacedetectnet-open-v1.caffemodel"):
        shutil.copy(zoo / "yufacedetectnet" / name, name)
    shutil.copy(get_sample_data("grace_hopper.jpg", asfileobj=False), "photo.jpg")
    follow("docs/tutorials/convert.md", here)


def test_links():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
