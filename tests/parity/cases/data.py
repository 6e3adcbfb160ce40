"""The data layers and their transforms. Batches must equal Caffe's bit for bit."""

import numpy as np

from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.data.imageset import convert_imageset
from pycaffe_lite.data.mean import write_mean
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array, write_message
from tests.data import samples
from tests.parity.building import flag, shape
from tests.support import data, layer, write_digits

MIXED_SIZES = [(9, 8), (12, 7), (7, 15)]


def prepare():
    images, _ = write_digits(count=7)
    mean = pb.BlobProto()
    encode_array(mean, np.mean(images, axis=0, keepdims=True))
    write_message("mean.binaryproto", mean)
    floats = [encode_record(image / 7 - 9, label) for label, image in enumerate(images)]
    write_database("floats", [(b"%d" % key, record) for key, record in enumerate(floats)])

    write_mean("color.binaryproto", np.mean(samples.write_image_list(), axis=0))
    samples.write_image_list("mixed.txt", prefix="m", sizes=MIXED_SIZES)
    samples.write_image_list("gray.txt", prefix="g", channels=1)
    for name in ("list", "mixed", "gray"):
        convert_imageset("images", f"{name}.txt", f"encoded_{name}", encoding="")
    write_mean("large.binaryproto", np.random.RandomState(0).uniform(0, 255, (3, 15, 15)))
    samples.write_windows()
    samples.write_tables()


def case(r, net):
    """The last layer's numbers show that set-up drew as many random words as Caffe's does."""
    witness = 'dummy_data_param { shape { dim: 2 } data_filler { type: "uniform" } }'
    net += layer("DummyData", "", "witness", witness)
    seeds = {"phase": r.randint(0, 1), "seed": r.randint(0, 999)}
    return {"net": net, "exact": True, "backward": False, **seeds}


def transform(r, *means, crop=False):
    others = r.sample(["scale: 0.01", "mirror: true"], r.randint(0, 2))
    others += [f"crop_size: {r.randint(1, 6)}"] * (crop or r.random() < 0.5)
    return " ".join([r.choice(["", "mean_value: 100", *means]), *others])


def transforms(r):
    settings = transform(r, 'mean_file: "mean.binaryproto"', "mean_value: [10, 200]")
    return case(r, data(r.choice(["digits", "floats"]), r.randint(1, 9), settings))


def encoded_records(r):
    name = r.choice(["list", "mixed", "gray"])
    forcing = r.choice(["", "force_color: true", "force_gray: true"])
    settings = f"{transform(r, crop=name == 'mixed')} {forcing}"
    return case(r, data(f"encoded_{name}", r.randint(1, 9), settings))


def image_files(r):
    name, is_color = r.choice(["list", "mixed", "gray"]), flag(r)
    settings = f"shuffle: {flag(r)} is_color: {is_color} rand_skip: {r.choice([0, 3, 7])}"
    means = ["mean_value: [10, 20, 30]"] * (is_color == "true")
    if resized := r.random() < 0.5:
        settings += f" new_height: {r.randint(6, 20)} new_width: {r.randint(6, 20)}"
    elif means and name != "mixed":
        means += ['mean_file: "color.binaryproto"'] * 3
    batch = r.choice([1, 4, 16])
    changes = transform(r, *means, crop=name == "mixed" and not resized and batch > 1)
    return case(r, samples.image_data(settings, changes, batch, f"{name}.txt"))


def windows(r):
    settings = f"context_pad: {r.choice([0, 0, 1, 3])} crop_mode: {r.choice(['warp', 'square'])!r}"
    settings += f" fg_fraction: {r.choice([0, 0.25, 0.7, 1])} scale: {r.choice([1, 0.1])}"
    settings += f" fg_threshold: {r.choice([0.5, 0.7])} bg_threshold: {r.choice([0.3, 0.6])}"
    mean = r.choice(
        ["", "mean_value: 9", "mean_value: [1, 2, 3]", 'mean_file: "large.binaryproto"']
    )
    changes = f"crop_size: {r.randint(8, 15)} mirror: {flag(r)} {mean}"
    return case(r, samples.window_data(settings, changes, r.randint(1, 10)))


def hdf5_rows(r):
    return case(r, samples.hdf5_data(batch=r.randint(1, 15)))


def dummy_data(r):
    tops = r.randint(1, 3)
    fillers = ["value: 3", 'type: "uniform" min: -2', 'type: "xavier"']
    settings = [f"data_filler {{ {r.choice(fillers)} }}" for _ in range(r.choice([0, 1, tops]))]
    if r.random() < 0.5:
        shapes = [list(shape(r, r.randint(1, 4))) for _ in range(r.choice([1, tops]))]
        settings += [f"shape {{ dim: {sizes} }}" for sizes in shapes]
    else:
        for axis in ("num", "channels", "height", "width"):
            settings += [f"{axis}: {r.randint(1, 3)}" for _ in range(r.choice([1, tops]))]
    names = " ".join("abc"[:tops])
    return case(r, layer("DummyData", "", names, f"dummy_data_param {{ {' '.join(settings)} }}"))


FAMILIES = [transforms, encoded_records, image_files, windows, hdf5_rows, dummy_data]
