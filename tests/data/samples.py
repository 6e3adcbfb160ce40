"""Small image folders, HDF5 files and window files, and the layers that read them."""

from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from tests.support import layer, write


def write_images(names, sizes=((9, 8),), folder="images", channels=3):
    """Random PNG files, whose sizes take turns. Returns their pixels as (C, H, W)."""
    random, images = np.random.RandomState(0), []
    Path(folder).mkdir(exist_ok=True)
    for number, name in enumerate(names):
        pixels = random.randint(0, 256, (*sizes[number % len(sizes)], channels)).astype(np.uint8)
        rgb = pixels[..., 0] if channels == 1 else pixels[..., [2, 1, 0, 3][:channels]]
        Image.fromarray(rgb).save(Path(folder, name), "PNG")
        images.append(pixels.transpose(2, 0, 1))
    return images


def write_image_list(path="list.txt", count=7, prefix="", **options):
    """Image k has label k."""
    names = [f"{prefix}{number}.png" for number in range(count)]
    write(path, "".join(f"{name} {number}\n" for number, name in enumerate(names)))
    return write_images(names, **options)


def write_tables(path="tables.txt", sizes=(5, 1, 7), **options):
    """HDF5 files whose rows are numbered across them all, in "label" and in "data"."""
    names, start = [f"{number}.h5" for number in range(len(sizes))], 0
    for name, size in zip(names, sizes, strict=True):
        numbers, start = np.arange(start, start + size), start + size
        with h5py.File(name, "w") as file:
            file.create_dataset("label", data=numbers.astype(np.int32), **options)
            rows = numbers.reshape(-1, 1, 1) + np.arange(6).reshape(2, 3) / 8
            file.create_dataset("data", data=rows, **options)
    write(path, "\n".join(names) + "\n")


def write_windows(path="windows.txt", names=("w0.png", "w1.png", "w2.png")):
    random, lines = np.random.RandomState(0), []
    for number, image in enumerate(write_images(names, [(20, 31), (27, 16)])):
        lines += [f"# {number}", names[number], *map(str, image.shape), "12"]
        for _ in range(12):
            (y1, y2), (x1, x2) = (sorted(random.randint(0, n, 2)) for n in image.shape[1:])
            lines.append(f"{random.randint(1, 9)} {random.rand():.1f} {x1} {y1} {x2} {y2}")
    write(path, "\n".join(lines) + "\n")


def reader(kind, field, source, batch, settings, transform):
    settings = f'{field} {{ source: "{source}" batch_size: {batch} {settings} }}'
    settings += f" transform_param {{ {transform} }}" if transform else ""
    return layer(kind, "", "data label", settings)


def image_data(settings="", transform="", batch=3, source="list.txt", root="images/"):
    settings += f' root_folder: "{root}"'
    return reader("ImageData", "image_data_param", source, batch, settings, transform)


def window_data(settings="", transform="crop_size: 8", batch=4, source="windows.txt"):
    settings += ' root_folder: "images/"'
    return reader("WindowData", "window_data_param", source, batch, settings, transform)


def hdf5_data(settings="", batch=4, source="tables.txt"):
    return reader("HDF5Data", "hdf5_data_param", source, batch, settings, "")


def batches(net, count, blob="data"):
    return np.concatenate([net.forward()[blob].copy() for _ in range(count)])
