import os
import signal
import subprocess
import sys
import time
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.random import permute
from tests import windows
from tests.data.samples import batches, hdf5_data, write_tables
from tests.support import inputs, layer, make_net, make_solver, needs_unix, write


def output(name="out.h5"):
    return layer("HDF5Output", "data label", "", f'hdf5_output_param {{ file_name: "{name}" }}')


def contents(path="out.h5"):
    with h5py.File(path) as file:
        return {name: dataset[...] for name, dataset in file.items()}


@pytest.mark.parametrize("shuffle", ["true", "false"])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_rows_do_not_depend_on_the_size_of_a_block(shuffle, options, monkeypatch):
    write_tables(sizes=(50, 1, 29), **options)
    found = []
    for block_bytes in (2**20, 400, 1):
        monkeypatch.setattr("pycaffe_lite.data.hdf5._BLOCK_BYTES", block_bytes)
        caffe.set_random_seed(1)
        found.append(batches(make_net(hdf5_data(f"shuffle: {shuffle}", batch=16)), 10))
    np.testing.assert_array_equal(found[1:], [found[0]] * 2)


def test_each_round_of_a_shuffle_has_every_row_once_and_a_file_at_a_time():
    write_tables(sizes=(20, 0, 20))
    caffe.set_random_seed(1)
    net, rounds = make_net(hdf5_data("shuffle: true", batch=40)), []
    for _ in range(8):
        found = net.forward()
        np.testing.assert_array_equal(found["data"][:, 0, 0], found["label"])
        assert sorted(found["label"]) == list(range(40))
        assert len(set(found["label"][:20] // 20)) == 1
        rounds.append(tuple(found["label"]))
    assert len(set(rounds)) == 8
    assert {labels[0] // 20 for labels in rounds} == {0, 1}


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000])
def test_permute_gives_a_permutation_in_any_pieces(size):
    whole = permute(np.arange(size), size, [size])
    assert sorted(whole) == list(range(size))
    np.testing.assert_array_equal(
        permute(np.arange(size // 2, size), size, [size]), whole[size // 2 :]
    )


def test_permute_puts_any_row_anywhere():
    counts = np.zeros((5, 5))
    for key in range(1000):
        counts[np.arange(5), permute(np.arange(5), 5, [key])] += 1
    assert abs(counts - 200).max() < 4 * np.sqrt(1000 * 0.2 * 0.8)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"Data": [1], "label": [1]}, "it has no dataset 'data'; did you mean 'Data'"),
        ({"data": np.zeros((2, 2, 3)), "label": [1]}, "'label' has 1 rows, but 'data' 2"),
        ({"data": np.zeros((1, 3, 2)), "label": [1]}, r"'data' has shape \(1, 3, 2\), but in the"),
        ({"data": ["text"], "label": [1]}, "'data' has type object"),
        ({"data": 1, "label": [1]}, r"'data' has type int64 and shape \(\)"),
        (None, "it cannot be read as HDF5"),
    ],
)
def test_a_bad_file_is_named_at_set_up(datasets, message):
    write_tables()
    if datasets is None:
        write("1.h5", "junk")
    else:
        with h5py.File("1.h5", "w") as file:
            file.update(datasets)
    with pytest.raises(caffe.CaffeError, match=f"tables.txt, line 2: '1.h5': {message}"):
        make_net(hdf5_data())


def test_a_source_that_is_not_a_list_and_a_file_that_changes():
    write_tables()
    with pytest.raises(caffe.CaffeError, match="is an HDF5 file, but `source` is a text file"):
        make_net(hdf5_data(source="0.h5"))
    net = make_net(hdf5_data())
    write_tables(sizes=(2,))
    with pytest.raises(caffe.CaffeError, match="it has changed"):
        net.forward()


def test_the_first_batch_of_output_is_caffes(real_caffe):
    write_tables()
    write("theirs.prototxt", hdf5_data() + output("theirs.h5"))
    real_caffe.run("python", "-c", "import caffe; caffe.Net('theirs.prototxt', 1).forward()")
    make_net(hdf5_data() + output()).forward()
    ours, theirs = contents(), contents("theirs.h5")
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        np.testing.assert_array_equal(ours[name], expected, strict=True)


def test_output_grows_and_a_resumed_run_writes_each_row_once(backend):
    write_tables()
    settings = 'base_lr: 0 lr_policy: "fixed" snapshot: 2 snapshot_prefix: "s"'
    make_solver(hdf5_data() + output(), settings).step(3)
    solver = make_solver(hdf5_data() + output(), settings)
    solver.restore("s_iter_2.solverstate")
    solver.step(2)
    assert contents()["label"].ravel().tolist() == [row % 13 for row in range(16)]


def test_output_spares_its_input_and_waits_for_a_batch():
    write_tables()
    before = Path("0.h5").read_bytes()
    net = make_net(hdf5_data() + output("0.h5"))
    with pytest.raises(caffe.CaffeError, match="is also an input"):
        net.forward()
    assert Path("0.h5").read_bytes() == before


def test_output_refuses_rows_of_another_shape():
    net = make_net(inputs(data=(2, 3), label=(2,)) + output())
    net.forward()
    net.blobs["data"].reshape(2, 4)
    with pytest.raises(caffe.CaffeError, match=r"to add \(2, 4, 1, 1\) to"):
        net.forward()
    assert contents()["data"].shape == (2, 3, 1, 1)


def writer():
    """Gives a function that writes `count` batches of 2 rows. Each row holds its own number."""
    net, numbers = make_net(inputs(data=(2, 3000), label=(2,)) + output()), iter(range(0, 999, 2))

    def write_batches(count):
        for _ in range(count):
            rows = next(numbers) + np.arange(2)
            net.forward(data=np.tile(rows[:, None], 3000), label=rows)

    return write_batches


def numbered_rows(file="out.h5"):
    found = contents(file)
    numbers = np.arange(len(found["label"])).reshape(-1, 1, 1, 1)
    np.testing.assert_array_equal(found["label"], numbers)
    np.testing.assert_array_equal(found["data"], numbers.repeat(3000, axis=1))
    return len(numbers)


@pytest.mark.parametrize("on_windows", [False, True])
def test_output_goes_on_while_others_read_it(on_windows, monkeypatch):
    (write_batches := writer())(4)
    if on_windows:
        windows.pretend(monkeypatch)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    script = "import h5py; f = h5py.File('out.h5'); d = f['data']; print(flush=True); input()\n"
    script += "print(*d[:, -1].ravel().astype(int))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other, h5py.File("out.h5"):
        other.stdout.readline()
        write_batches(20)
        assert other.communicate("\n")[0] == "0 1 2 3 4 5 6 7\n"
    assert numbered_rows() == 48


@needs_unix("SIGSTOP")
def test_output_is_whole_whenever_a_kill_may_come():
    """A process that is stopped leaves its file as one that is killed does."""
    write("net.prototxt", inputs(data=(2, 3000), label=(2,)) + output())
    script = """
import numpy as np, pycaffe_lite as caffe
caffe.set_cpu_backend("numpy")
while True:
    net = caffe.Net("net.prototxt", caffe.TEST)
    for rows in np.arange(60).reshape(-1, 2):
        net.forward(data=np.tile(rows[:, None], 3000), label=rows)
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as writing:
        try:
            writing.stdout.readline()
            for _ in range(300):
                time.sleep(0.001)
                writing.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(writing.pid, os.WUNTRACED)[1])
                assert numbered_rows(BytesIO(Path("out.h5").read_bytes())) % 2 == 0
                writing.send_signal(signal.SIGCONT)
        finally:
            writing.kill()


def test_output_resumes_a_chunked_file_and_real_caffe_reads_it(real_caffe):
    """Version 0.1 wrote such files."""
    write_tables()
    settings = 'base_lr: 0 lr_policy: "fixed" snapshot: 2 snapshot_prefix: "s"'
    (solver := make_solver(hdf5_data() + output(), settings)).step(3)
    written = contents()
    with h5py.File("out.h5", "w") as file:
        for name, rows in written.items():
            file.create_dataset(name, data=rows, maxshape=(None, *rows.shape[1:]))
    solver.restore("s_iter_2.solverstate")
    solver.step(2)
    write("out.txt", "out.h5")
    ((_, theirs),) = real_caffe.probe([{"net": hdf5_data(batch=32, source="out.txt")}])
    assert theirs["blob label"].ravel().tolist() == [*range(13), 0, 1, 2] * 2


def test_output_goes_on_after_an_edit_but_shares_its_file_with_no_other_net():
    (write_batches := writer())(4)
    with h5py.File("out.h5", "r+") as file:
        file.attrs["note"] = "seen"
    write_batches(1)
    assert numbered_rows() == 10
    writer()(1)
    with pytest.raises(caffe.CaffeError, match="each needs a file of its own"):
        write_batches(1)
