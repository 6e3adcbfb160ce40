"""Follows one recipe of docs/opencv.md in the working folder."""

import runpy

from pycaffe_lite.cli.main import main
from tests.manual import follow
from tests.support import ROOT, write


def follow_recipe(title):
    """Returns the variables that its scripts leave."""
    page, variables = (ROOT / "docs/opencv.md").read_text(encoding="utf-8"), {}

    def execute(words):
        if words[0] == "python":
            variables.update(runpy.run_path(words[1]))
        else:
            assert main(words[1:]) == 0
        return ""

    section = page.split(f"\n### {title}\n")[1].split("\n##")[0]
    follow(write("recipe.md", section).resolve(), execute)
    return variables
