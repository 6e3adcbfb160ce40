"""Image lists, HDF5 lists and window files, as people save them."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.data.samples import (
    batches,
    hdf5_data,
    image_data,
    window_data,
    write_image_list,
    write_images,
    write_tables,
    write_windows,
)
from tests.support import make_net, write

LISTS = {
    "list.txt": (write_image_list, image_data()),
    "tables.txt": (write_tables, hdf5_data()),
    "windows.txt": (write_windows, window_data()),
}
HABITS = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "padding": lambda text: text.replace(" ", "   ").replace("\n", " \t\n  "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
}
ODD_NAMES = ["my cat 2.png", "café #1.PNG", "猫.png"]


def seeded_batches(net):
    caffe.set_random_seed(3)
    net = make_net(net)
    return [batches(net, 4, blob) for blob in ("data", "label")]


@pytest.mark.parametrize("name", LISTS)
def test_a_list_reads_the_same_however_it_was_saved(name):
    prepare, net = LISTS[name]
    prepare()
    clean, expected = Path(name).read_text(), seeded_batches(net)
    for habit, change in HABITS.items():
        Path(name).write_bytes(change(clean).encode())
        np.testing.assert_equal(seeded_batches(net), expected, habit)


@pytest.mark.parametrize(
    ("root", "prefix"),
    [("images/", ""), ("images", ""), ("images", "/"), ("ima", "ges/"), ("", "images\\")],
)
def test_odd_names_under_a_root(root, prefix):
    images = write_images(ODD_NAMES)
    labels = ["7", "-1", "3.0"]
    write("list.txt", "\n".join(f"{prefix}{n} {k}" for n, k in zip(ODD_NAMES, labels, strict=True)))
    found = make_net(image_data(root=root)).forward()
    np.testing.assert_array_equal(found["data"], images)
    assert found["label"].tolist() == [7, -1, 3]


def test_odd_names_in_a_window_file():
    write_windows()
    expected = seeded_batches(window_data())
    write_windows(names=ODD_NAMES)
    np.testing.assert_equal(seeded_batches(window_data()), expected)


@pytest.mark.parametrize("text", ["0.h5 1.h5\n", "0.h5\nsérie 1.h5\n"])
def test_a_line_of_an_hdf5_list_is_one_name_or_several(text):
    write_tables(sizes=(2, 2))
    Path("série 1.h5").hardlink_to("1.h5")
    write("tables.txt", text)
    assert make_net(hdf5_data()).forward()["label"].tolist() == [0, 1, 2, 3]


def test_images_are_found_beside_the_list_and_after_a_change_of_folder(monkeypatch):
    images = write_image_list("images/list.txt", count=3)
    net = make_net(image_data(source="images/list.txt", root=""))
    monkeypatch.chdir("..")
    np.testing.assert_array_equal(net.forward()["data"], images)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.png", "'1.png' does not end in a label"),
        ("1.png cat", "'1.png cat' does not end in a label"),
        ("1.png 0.5", "does not end in a label"),
        ("1.png nan", "does not end in a label"),
        ("1.png,1", "does not end in a label"),
        ("1.png 1 2", "cannot find '1.png 1'"),
        ("junk.png 1", "'junk.png': it is not an image"),
        ("empty.png 1", "'empty.png': it is not an image"),
        ("large.png 1", r"'large.png': an image of shape \(3, 20, 20\) does not fit"),
    ],
)
def test_a_bad_line_is_named(line, message):
    write_image_list()
    write_images(["large.png"], [(20, 20)])
    write("images/junk.png", "junk")
    write("images/empty.png", "")
    write("list.txt", f"0.png 0\n\n{line}\n")
    with pytest.raises(caffe.CaffeError, match=f"list.txt, line 3: .*{message}"):
        make_net(image_data()).forward()


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize(
    ("content", "message"), [(b" \n", "is empty"), ("a 1".encode("utf-16"), "is not a text file")]
)
def test_a_list_without_lines(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(caffe.CaffeError, match=f"{name} {message}"):
        make_net(LISTS[name][1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("w0.png 3 20 31 1", "line 1: a window file starts with '# 0'"),
        ("# 0\nw0.png\n3 20", "line 1: this needs to be followed by"),
        ("# 0\nw0.png\n3 20 31 2\n1 1 0 0 5 5", "line 3: 2 windows take 12 numbers"),
        ("# 0\nw0.png\n3 20 31 1\ncat 1 0 0 5 5", "line 4: 'cat' is not a whole number"),
        ("# 0\nw0.png\n3 20 31 1\n1 0,9 0 0 5 5", "line 4: the overlap '0,9' is not a number"),
        ("# 0\nw0.png\n3 20 31 1\n0 1 0 0 5 5", "line 4: a foreground window needs a class"),
        ("# 0\nw0.png\n3 20 31 1\n1 0 0 0 5 5", "needs 4 foreground windows"),
        ("# 0\nw0.png\n3 20 31 1\n1 1 0 0 31 5", "line 4: 'w0.png': the window .* is not within"),
        ("# 0\nnone.png\n3 20 31 1\n1 1 0 0 5 5", "line 4: cannot find 'none.png'"),
    ],
)
def test_bad_window_files(text, message):
    write_windows()
    write("windows.txt", text)
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(window_data("fg_fraction: 1")).forward()


def test_a_window_wholly_outside_its_image():
    write_windows()
    write("windows.txt", "# 0\nw0.png\n3 20 31 1\n1 1 90 90 95 95")
    with pytest.raises(caffe.CaffeError, match="the window covers none of it"):
        make_net(window_data("fg_fraction: 1 context_pad: 1")).forward()
