import os
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.schema import messages as pb
from tests.support import data, make_net, write, write_digits


def database(*records):
    write_database(Path("digits"), [(b"%d" % i, record) for i, record in enumerate(records)])


def test_two_nets_read_one_database_each_at_its_own_pace():
    images, labels = write_digits(count=5)
    first, second = (make_net(data(batch=3, transform="")) for _ in range(2))
    first.forward()
    np.testing.assert_array_equal(first.forward()["data"], images[[3, 4, 0]])
    np.testing.assert_array_equal(second.forward()["label"], labels[:3])


def test_float_records():
    database(pb.Datum(channels=2, height=1, width=1, float_data=[0.5, -3]).SerializeToString())
    assert make_net(data(batch=1, transform="scale: 2")).forward()["data"].ravel().tolist() == [
        1,
        -6,
    ]


def test_images_of_several_sizes_need_a_crop():
    images = [np.arange(n * n, dtype=np.uint8).reshape(1, n, n) for n in (3, 5)]
    database(*(encode_record(image, 0) for image in images))
    cropped = make_net(data(batch=2, transform="crop_size: 1"), caffe.TEST).forward()["data"]
    assert cropped.ravel().tolist() == [4, 12]
    with pytest.raises(
        caffe.CaffeError, match=r"record .1.: an image of shape \(1, 5, 5\) does not fit"
    ):
        make_net(data(batch=2)).forward()


def cut_short():
    write_digits(count=500)
    os.truncate("digits/data.mdb", 20_000)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda: None, "cannot find 'digits'"),
        (lambda: Path("digits").mkdir(), "is no LMDB database"),
        (lambda: write("digits/data.mdb", "text" * 5000), "cannot open the database"),
        (database, "is empty"),
        (cut_short, "is cut short"),
        (lambda: database(b"\xff\xff"), "not a Caffe Datum"),
        (
            lambda: database(
                pb.Datum(channels=1, height=2, width=2, data=b"x").SerializeToString()
            ),
            "holds 1 values",
        ),
    ],
)
def test_bad_databases(prepare, message):
    prepare()
    with pytest.raises(caffe.CaffeError, match=rf"layer 'data' \(Data\): .*{message}"):
        make_net(data())


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("crop_size: 7", "does not fit a 7 x 6 image"),
        ("mean_value: [1, 2, 3]", "3 mean values for 2 channels"),
        ('mean_value: 1 mean_file: "m"', "not both"),
        ('mean_file: "m"', "cannot find 'm'"),
    ],
)
def test_bad_transforms(transform, message):
    write_digits()
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(data(transform=transform))


def test_a_database_is_never_overwritten():
    write_digits()
    with pytest.raises(caffe.CaffeError, match="already exists"):
        write_digits()
