"""`convert_annoset`."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data.database import DatabaseReader
from pycaffe_lite.proto import caffe_pb2
from tests.forks.scenes import annotated
from tests.support import make_net, write

BOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
ROWS = [
    [0, 2, 0, 0.1, 0.25, 0.5, 1, 0],
    [0, 2, 1, 0, 0, 0.25, 0.5, 0],
    [0, 1, 0, 0.5, 0, 1, 0.5, 0],
]
MARKS = [("dög", 4, 5, 20, 20), ("cat", 20, 0, 40, 10), ("dög", 0, 0, 10.0, 10)]


def xml(marks=MARKS, head=""):
    objects = (
        f"<object>{BOX.format(*box)}<name> {name} </name></object>\r\n" for name, *box in marks
    )
    return f"<annotation>{head}{''.join(objects)}</annotation>"


def coco_entries(**more):
    return [
        {"category_id": 17 + (name != "cat"), "bbox": [x1, y1, x2 - x1, y2 - y1], **more}
        for name, x1, y1, x2, y2 in MARKS
    ]


WHOLE_SET = {
    "images": [{"id": 3, "file_name": "b.png"}, {"id": 9, "file_name": "my pet.PNG"}],
    "annotations": [*coco_entries(image_id=3)[:1], *coco_entries(image_id=9)],
    "categories": [{"id": 17, "name": "cat"}, {"id": 18, "name": "dög"}],
}


def convert(content, *flags, line="my pet.PNG its marks.ann", names=("cat", "dög")):
    if not Path("my pet.PNG").exists():
        Image.new("RGB", (40, 20), (10, 20, 30)).save("my pet.PNG")
    Path("its marks.ann").write_bytes(content.encode() if isinstance(content, str) else content)
    items = [caffe_pb2.LabelMapItem(name=name, label=i) for i, name in enumerate(names, 1)]
    write("map", str(caffe_pb2.LabelMap(item=items)))
    write("list", f"\ufeff{line}\r\n\r\n")
    flags = "--anno_type=detection", "--label_map_file=map", *flags
    return main(["convert_annoset", *flags, ".", "list", "scenes"])


def first_batch():
    return make_net(annotated(batch=1), caffe.TEST).forward()


def test_it_writes_the_forks_database_byte_for_byte(fork_cases, tmp_path):
    with chdir(fork_cases / "annotated_data_1"):
        words = json.loads(Path("case.json").read_text())["convert_annoset"].split()
        assert main(["convert_annoset", *words[:-1], str(tmp_path / "ours")]) == 0
        assert list(DatabaseReader(tmp_path / "ours")) == list(DatabaseReader("lmdb"))


@pytest.mark.parametrize(
    ("kind", "content", "names"),
    [
        ("xml", "\ufeff" + xml(), ("cat", "dög")),
        ("xml", xml().encode("utf-16"), ("cat", "dög")),
        ("xml", xml(head="<path>?</path>").encode().replace(b"?", b"\xd5\xd5"), ("cat", "dög")),
        ("json", json.dumps({"annotation": coco_entries()}), ("17", "18")),
        ("json", "\ufeff" + json.dumps(WHOLE_SET), ("cat", "dög")),
        ("txt", "\ufeff2 4 5 20 20\r\n\r\n1\t20 0 40 10\r\n2 0 0 10.0 10", ()),
    ],
    ids=["BOM", "UTF-16", "stray bytes", "one image", "whole set", "text"],
)
def test_every_format_gives_the_same_objects(kind, content, names):
    assert convert(content, f"--label_type={kind}", names=names) == 0
    batch = first_batch()
    np.testing.assert_allclose(batch["label"][0, 0], ROWS)
    assert batch["data"][0, :, 0, 0].tolist() == [30, 20, 10]


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("--gray --encoded", (1, 20, 40)),
        ("--resize_height 7 --resize_width 9 --encode_type jpg", (3, 7, 9)),
        ("--min_dim 30", (3, 30, 60)),
        ("--min_dim 30 --max_dim 50", (3, 25, 50)),
    ],
)
def test_boxes_are_the_same_fractions_of_a_resized_image(flags, shape):
    assert convert(xml(), *flags.split()) == 0
    batch = first_batch()
    assert batch["data"].shape[1:] == shape
    np.testing.assert_allclose(batch["label"][0, 0], ROWS)


@pytest.mark.parametrize(("height", "width"), [(20, 40), (40, 20)])
def test_a_photo_is_stored_the_way_up_that_it_was_marked(height, width):
    (tags := Image.Exif())[0x0112] = 6  # A quarter turn.
    Image.new("RGB", (40, 20)).save("turned.jpg", exif=tags)
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    assert convert(xml(MARKS[:1], size), "--encoded", line="turned.jpg its marks.ann") == 0
    assert first_batch()["data"].shape[2:] == (height, width)


def test_a_line_may_have_an_image_alone_or_with_a_plain_label():
    assert convert("", line="my pet.PNG") == 0
    assert first_batch()["label"].tolist() == [[[[-1] * 8]]]
    Path("scenes").rename("empty")
    assert convert("", "--anno_type=classification", line="my pet.PNG 7") == 0
    assert first_batch()["label"].tolist() == [[[[7]]]]


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("xml", xml()[:-5], "marks.ann is not valid XML: unclosed token: line 4"),
        ("xml", xml([("cats", 1, 1, 5, 5)]), "no name 'cats'; did you mean 'cat'?"),
        ("xml", xml([("cat", 9, 1, 5, 5)]), "object 1 (cat): the box (9, 1, 5, 5) has xmin above"),
        ("xml", xml([("cat", 1, 30, 5, 35)]), "lies outside the image, which is 40 x 20"),
        ("xml", xml([("cat", 1, "nan", 5, 5)]), "<ymin> has 'nan', which is not a number"),
        ("xml", xml().replace("xmax", "right"), "<xmax> is missing"),
        ("json", "{", "marks.ann is not valid JSON"),
        ("json", '{"annotation": [{"bbox": [1, 1, 1, 1]}]}', "'category_id' is missing"),
        ("json", '{"images": []}', "lists no image named 'my pet.PNG'"),
        ("txt", "1 2 3 4 5\n1 2 3", "marks.ann, line 2: '1 2 3' is not a label and then xmin"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_with_its_cause_and_no_database_is_left(kind, content, message, capsys):
    assert convert(content, f"--label_type={kind}") == 1
    assert message in (error := capsys.readouterr().err)
    assert "its marks.ann" in error
    assert not Path("scenes").exists()


def test_a_missing_annotation_file_is_not_taken_for_an_empty_scene(capsys):
    assert convert("", line="my pet.PNG gone.xml") == 1
    assert "list, line 1: cannot find 'gone.xml'" in capsys.readouterr().err


def test_lesser_flaws_are_warned_of(caplog):
    assert convert(xml([("cat", 5, 5, 5, 9), ("cat", 30, 5, 50, 10)])) == 0
    assert "object 1 (cat): the box (5, 5, 5, 9) has no area" in caplog.text
    assert "object 2 (cat): the box (30, 5, 50, 10) reaches beyond" in caplog.text
    assert first_batch()["label"][0, 0].tolist() == [[0, 1, 1, 0.75, 0.25, 1, 0.5, 0]]
