import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import locate, read_bytes, staged, write_bytes
from tests import windows
from tests.support import dense, inputs, make_net, needs_unix, write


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
    with pytest.raises(FileError, match=r"cannot find 'gone': there is no .*gone or .*model.gone"):
        locate("gone", naming)


@needs_unix("device files")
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


@needs_unix("device files")
def test_the_limit_holds_for_a_file_that_tells_no_size():
    with pytest.raises(FileError, match="more than the 1,000 bytes"):
        read_bytes("/dev/zero", 1000)


def test_a_zero_byte_in_a_path():
    for use in (read_bytes, lambda path: write_bytes(path, b"")):
        with pytest.raises(FileError, match="no zero byte"):
            use("a\0b")


WRITERS = {
    "bytes": lambda net, path: write_bytes(path, b"new"),
    "weights": lambda net, path: net.save(path),
    "hdf5": lambda net, path: net.save_hdf5(path),
    "onnx": caffe.export_onnx,
    "shrunk": lambda net, path: caffe.shrink(net, Path(path).stem),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_write_protected_file_is_not_replaced_even_by_root(kind):
    net = make_net(inputs(x=(1, 2)) + dense("x", "y", 2), caffe.TEST)
    net.params["y"][0].data[...] = 1
    write("kept", "precious").chmod(0o444)
    # Windows lets only some users make a symbolic link.
    (os.link if os.name == "nt" else os.symlink)("kept", "out.caffemodel")
    with pytest.raises(FileError, match=r"cannot write out.caffemodel: it is write-protected"):
        WRITERS[kind](net, "out.caffemodel")
    assert Path("kept").read_text() == "precious"
    assert sorted(map(str, Path().iterdir())) == ["kept", "net.prototxt", "out.caffemodel"]


def test_nor_is_one_that_only_others_may_write(monkeypatch):
    write("theirs", "precious")
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with pytest.raises(FileError, match="write-protected"):
        write_bytes("theirs", b"new")


def test_windows_clears_abandoned_drafts_too(monkeypatch):
    script = "from pycaffe_lite.files import *\n"
    script += "with staged('killed') as draft: draft.touch(); os._exit(0)"
    with staged("living") as draft:
        draft.write_text("whole")
        subprocess.run([sys.executable, "-c", script], check=True)
        windows.pretend(monkeypatch)
        write_bytes("next", b"")
    assert sorted(map(str, Path().iterdir())) == ["living", "next"]


def test_on_windows_a_write_waits_for_a_reader_but_not_for_ever(monkeypatch):
    windows.pretend(monkeypatch)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with write("file", "earlier").open() as reader:
        with pytest.raises(FileError, match="file: another program has it open"):
            write_bytes("file", b"new")
        assert [path.read_text() for path in Path().iterdir()] == ["earlier"]
        monkeypatch.setattr(time, "sleep", lambda seconds: seconds > 0.1 and reader.close())
        write_bytes("file", b"new")
    assert [path.read_text() for path in Path().iterdir()] == ["new"]
