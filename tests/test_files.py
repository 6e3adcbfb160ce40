import os
import subprocess
import sys
from pathlib import Path

import pytest

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import locate, read_bytes, staged, write_bytes
from tests.support import write


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else():
    write("folder/file", "earlier")
    with pytest.raises(FileError, match="cannot write folder/file: No space"):  # noqa: SIM117
        with staged("folder/file") as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")
    assert [path.read_text() for path in Path("folder").iterdir()] == ["earlier"]


def test_the_working_folder_comes_before_the_naming_files():
    naming, beside = write("model/solver", ""), write("model/net", "")
    assert locate("net", naming) == beside
    assert write("net", "") == locate("net", naming)
    with pytest.raises(FileError, match=r"cannot find 'gone': there is no .*gone or .*model/gone"):
        locate("gone", naming)


def test_only_a_file_is_replaced_and_it_keeps_its_permissions():
    os.mkfifo("pipe")
    with pytest.raises(FileError, match="a device or a pipe"):
        write_bytes("pipe", b"new")
    assert Path("pipe").is_fifo()
    write("private", "").chmod(0o600)
    write_bytes("private", b"new")
    assert Path("private").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("making", ["draft.touch()", "(draft / 'inner').mkdir(parents=True)"])
def test_a_killed_writers_draft_is_removed_but_not_a_living_ones(making):
    script = "from pycaffe_lite.files import *\n"
    script += f"with staged('killed') as draft: {making}; os._exit(0)"
    with staged("living") as draft:
        draft.write_text("whole")
        subprocess.run([sys.executable, "-c", script], check=True)
        assert len(list(Path().glob(".*.partial"))) == 2
        write_bytes("next", b"")
    assert sorted(map(str, Path().iterdir())) == ["living", "next"]


def test_the_limit_holds_for_a_file_that_tells_no_size():
    with pytest.raises(FileError, match="more than the 1,000 bytes"):
        read_bytes("/dev/zero", 1000)


def test_a_zero_byte_in_a_path():
    for use in (read_bytes, lambda path: write_bytes(path, b"")):
        with pytest.raises(FileError, match="no zero byte"):
            use("a\0b")
