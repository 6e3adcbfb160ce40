import shlex

import pytest

from pycaffe_lite.cli.main import main


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(shlex.split(command)) == status
        return "".join(capsys.readouterr())

    return run
