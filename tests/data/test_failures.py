"""A batch that fails, or that Ctrl-C cuts into, is the next to be read."""

import mmap
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data.database import DatabaseReader, write_database
from pycaffe_lite.data.datum import encode_file_record, encode_record
from pycaffe_lite.files import move
from tests.data import samples
from tests.support import data, make_net, write

RANDOM = "crop_size: 5 mirror: true"


def records(encoded):
    images = samples.write_image_list(count=12)
    if encoded:
        return [encode_file_record(Path(f"images/{n}.png").read_bytes(), n) for n in range(12)]
    return list(map(encode_record, images, range(12)))


def write_records(name, values):
    write_database(name, [(b"%02d" % key, value) for key, value in enumerate(values)])


def seeded(net):
    caffe.set_random_seed(1)
    return make_net(net)


def fail(net):
    """Runs it into an error, which must leave its place as it was. Returns the batches before."""
    (layer,) = net.core_layers
    for count in range(99):
        before = layer.save_progress()
        try:
            net.forward()
        except caffe.CaffeError:
            assert layer.save_progress() == before
            return count
    raise AssertionError("no batch failed")


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize(
    "bad", [b"junk", encode_record(np.zeros((1, 9, 8), np.uint8), 0)], ids=["junk", "grey"]
)
def test_a_bad_record_stays_the_next(encoded, bad):
    values = records(encoded)
    write_records("digits", [*values[:7], bad, *values[8:]])
    net = seeded(data(batch=3, transform=RANDOM))
    assert [fail(net), fail(net)] == [2, 0]


@pytest.mark.parametrize(
    ("source", "file"),
    [
        (samples.image_data("shuffle: true", RANDOM), "images/5.png"),
        (samples.window_data(transform=RANDOM), "images/w1.png"),
        (samples.hdf5_data(), "2.h5"),
    ],
    ids=["images", "windows", "hdf5"],
)
def test_a_mended_file_gives_the_batches_of_an_unbroken_run(source, file):
    samples.write_image_list()
    samples.write_windows()
    samples.write_tables()
    expected, net = samples.batches(seeded(source), 9), seeded(source)
    Path(file).rename("sound")
    write(file, "junk")
    done = fail(net)
    move(Path("sound"), Path(file))  # On Windows, it waits for the net's reading ahead.
    found = samples.batches(net, 9 - done)
    np.testing.assert_array_equal(found, expected[done * len(expected) // 9 :])


def test_damage_that_is_met_while_reading_ahead_waits_for_its_batch():
    values = records(encoded=True) * 20
    write_records("digits", values[:99])
    whole = Path("digits/data.mdb").read_bytes()
    at = whole.index(b"60" + values[60]) // mmap.PAGESIZE * mmap.PAGESIZE
    Path("digits/data.mdb").write_bytes(whole[:at] + bytes(16) + whole[at + 16 :])
    reader, sound = DatabaseReader("digits"), 0
    with pytest.raises(caffe.CaffeError, match="is damaged"):
        while reader.read(3):
            sound += 1
    assert fail(make_net(data(batch=3))) == sound > 0


INTERRUPTING = """
import faulthandler, itertools, sys
import pycaffe_lite as caffe

net = caffe.Net("net.prototxt", caffe.TEST)
first = int(net.forward(["label"])["label"][0])
for moment in itertools.count():
    faulthandler.dump_traceback_later(30, exit=True)
    moments = itertools.count()

    def interrupt(frame, event, arg):  # Python runs a signal's handler at such moments.
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        net.core_layers[0].forward([], [net.blobs["data"], net.blobs["label"]])
        sys.setprofile(None)
    except KeyboardInterrupt:
        expected = (first + 2) % 7
        first = int(net.forward(["label"])["label"][0])
        assert first == expected, moment
    else:
        print(moment)
        break
"""


def test_ctrl_c_at_any_moment_of_a_read_jams_nothing_and_skips_nothing():
    samples.write_image_list()
    write("net.prototxt", samples.image_data(batch=2))
    done = subprocess.run([sys.executable, "-c", INTERRUPTING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout) > 50
