"""Prototxts that real Caffe loads, however oddly they are spelled."""

import os
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.checking.parsing import Prototxt
from pycaffe_lite.cli.main import main
from pycaffe_lite.data.mean import write_mean
from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from tests.support import assert_close, data, dense, write, write_digits

SETTINGS = [
    b"loss_weight: [- 1, - # Comment.\n 2.5e-01, -\tinf, 1e-001, 1.01, 1.f, .5]",
    b"concat_param { axis: - 1 } propagate_down: [01, 0x0, t, False] phase: 01",
    rb'top: ["a\?", "\ud83d\ude00\u00e9", "\303" ' b"\n" rb'"\251", "\501\x414", "\\x41\t\\"]',
    rb"""top: ['"# - 1', "it's 01", "\'\""]""",
    b'top: "a\rb" # A carriage return \r ends no comment.\n',
    "top: ['\u732b', 'a\u2028b\x0c']".encode(),
]
SHAPE = "input_shape { dim: 5 dim: 6 }"
SPARE_SIZES = [
    'input: "x" input_dim: [1, 2, 3, 4, 5, 6, 7, 8]',
    f'input: "x" input_dim: [1, 2, 3, 4] {SHAPE}',
    f'input: "x" {SHAPE} input_shape {{ dim: 7 }}',
]


def by_caffe(real_caffe, path):
    real_caffe.run("upgrade_net_proto_text", path, "theirs")
    return read_net("theirs")  # Which is plain ASCII, in the one spelling that protobuf writes.


def test_values_are_those_that_caffe_reads(real_caffe):
    (path := Path("net")).write_bytes(b"".join(b"layer { %s }\r\n" % each for each in SETTINGS))
    expected = by_caffe(real_caffe, path)
    assert expected.layer[2].top == ["a?", "\U0001f600é", "é", "AA4", "\\x41\t\\"]
    assert read_net(path) == expected
    checked = Prototxt(path, (pb.NetParameter,))
    assert (checked.message, checked.problems) == (expected, [])


def test_respelling_keeps_the_numbers_of_lines():
    with pytest.raises(FileError, match=r"^net:4: .*'nmae'"):
        read_net(write("net", 'name: "a"\n"b" input_dim: -\n1\nnmae: "c"'))


def test_names_in_another_encoding(real_caffe):
    text = 'name: "数据" input: "数" input_dim: [1, 1, 1, 1]'
    text += 'layer { type: "TanH" bottom: "数" top: "y" }'
    Path("net").write_bytes(text.encode("gbk"))
    assert read_net("net") == by_caffe(real_caffe, "net")
    assert list(caffe.Net("net", caffe.TEST).blobs) == ["\ufffdca\ufffdfd", "y"]
    assert main(["upgrade_net_proto_text", "net", "ours"]) == 0
    real_caffe.run("upgrade_net_proto_text", "ours", "again")
    assert Path("again").read_bytes() == Path("theirs").read_bytes()


@pytest.mark.parametrize("text", SPARE_SIZES)
def test_sizes_that_no_input_takes(text, real_caffe):
    assert read_net(write("net", text)) == by_caffe(real_caffe, "net")
    report = caffe.check("net")
    assert not report.problems
    assert "the rest are ignored" in report.notes[0].message


@pytest.mark.parametrize("sizes", ["input_dim: [1, 2, 3, 4]", SHAPE])
def test_sizes_that_outlived_their_input(sizes, real_caffe):
    write("net", f'{sizes} layer {{ type: "Input" top: "x" input_param {{ shape {{ dim: 2 }} }} }}')
    assert read_net("net").layer == by_caffe(real_caffe, "net").layer


@pytest.mark.parametrize("save", ["save", "save_hdf5"])
def test_weights_and_paths_in_another_encoding(save, real_caffe):
    write_digits()
    write_mean(os.fsdecode("données".encode("latin-1")), np.ones((2, 7, 6), np.float32))
    text = data(transform='mean_file: "données"') + dense("data", "y", 2, name="entrée")
    Path("net").write_bytes(text.encode("latin-1"))
    script = f"import caffe, numpy; net = caffe.Net('net', 1); net.{save}('weights')"
    script += "; net._forward(0, 1); numpy.save('y', net.blobs['y'].data)"
    assert real_caffe.attempt("python", "-c", script, GLOG_minloglevel="3").returncode == 0
    net = caffe.Net("net", caffe.TEST, weights="weights")
    assert_close(net.forward()["y"], np.load("y.npy"), 1e-5)
