"""BVLC's examples in the working folder, with their databases."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np

from pycaffe_lite.data import mnist
from tests.support import write

MNIST, SIAMESE = Path("examples/mnist"), Path("examples/siamese")
PAIRS = 4000


def lay_out(example, zoo, mnist_dir, real_caffe):
    example.mkdir(parents=True)
    for source in (zoo / "bvlc" / example).iterdir():
        shutil.copyfile(source, example / source.name)
    for prefix, name in (("train", "train"), ("t10k", "test")):
        files = [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]
        for file in files:
            Path(file).write_bytes(gzip.decompress((mnist_dir / f"{file}.gz").read_bytes()))
        if example == MNIST:
            real_caffe.run("convert_mnist_data", *files, example / f"mnist_{name}_lmdb")
        else:
            path = example / f"mnist_siamese_{name}_leveldb"
            mnist.write_database(seeded_pairs(mnist.read_pair(*files)), path, "leveldb")


def seeded_pairs(digits):
    """Two digits to an image, labelled 1 if they are alike. Caffe's own converter takes no seed."""
    picks = np.random.default_rng(0).integers(len(digits.labels), size=(PAIRS, 2))
    first, second = digits.labels[picks].T
    return mnist.Digits(digits.images[picks, 0], (first == second).astype(np.uint8))


def seeded_solver(path, **changes):
    """A copy of a solver for the CPU, with a seed and other `changes` to its fields."""
    text = path.read_text()
    for field, value in {"solver_mode": "CPU", "random_seed": 1701, **changes}.items():
        text, found = re.subn(rf"(?m)^{field}:.*$", f"{field}: {value}", text)
        text += f"\n{field}: {value}" * (not found)
    return write(f"seeded_{path.name}", text)
