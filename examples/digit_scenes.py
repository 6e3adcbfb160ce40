"""Composes pictures of MNIST digits, each with a PASCAL VOC file that says where they are.

Usage: python digit_scenes.py FOLDER [--train N] [--test N]
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from PIL import Image
from pycaffe_lite.data import mnist
from pycaffe_lite.proto import caffe_pb2

SIDE, TRIES = 128, 6
ANNOTATION = """<annotation>
  <size><width>{side}</width><height>{side}</height></size>
{objects}</annotation>
"""
OBJECT = """  <object>
    <name>{}</name>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


def compose(digits, random):
    """Light digits on dark clouds. Returns the picture, and (digit, x1, y1, x2, y2) for each."""
    clouds = random.integers(0, 120, (6, 6, 3), np.uint8)
    picture = Image.fromarray(clouds).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    taken, objects = np.zeros((SIDE, SIDE), bool), []
    for index in random.integers(len(digits.labels), size=TRIES):
        ink = Image.fromarray(digits.images[index, 0]).resize([int(random.integers(28, 60))] * 2)
        ink = ink.crop(ink.point(lambda level: level > 32).getbbox())
        x1, y1 = (int(random.integers(SIDE - side)) for side in ink.size)
        x2, y2 = x1 + ink.width, y1 + ink.height
        if not taken[y1:y2, x1:x2].any():
            taken[y1:y2, x1:x2] = True
            picture.paste(tuple(random.integers(150, 256, 3).tolist()), (x1, y1), ink)
            objects.append((digits.labels[index], x1, y1, x2, y2))
    return picture, objects


def write_set(folder, name, digits, count, random):
    (folder / name).mkdir(parents=True, exist_ok=True)
    stems = [f"{name}/{number:04}" for number in range(count)]
    for stem in stems:
        picture, objects = compose(digits, random)
        picture.save(folder / f"{stem}.jpg", quality=92)
        listed = "".join(OBJECT.format(*each) for each in objects)
        (folder / f"{stem}.xml").write_text(ANNOTATION.format(side=SIDE, objects=listed))
    (folder / f"{name}.txt").write_text("".join(f"{stem}.jpg {stem}.xml\n" for stem in stems))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=int, default=5000)
    parser.add_argument("--test", type=int, default=500)
    args, random = parser.parse_args(), np.random.default_rng(0)
    # The test pictures get MNIST's test digits, which training never sees.
    for name, digits in zip(("train", "test"), mnist.read_folder(mnist.SAMPLE), strict=True):
        write_set(args.folder, name, digits, getattr(args, name), random)
    label_map = caffe_pb2.LabelMap()
    for label, name in enumerate(["background", *"0123456789"]):
        label_map.item.add(name=name, label=label)
    (args.folder / "labelmap.prototxt").write_text(str(label_map))
    print(f"Wrote {args.train} training and {args.test} test pictures to {args.folder}")


if __name__ == "__main__":
    main()
