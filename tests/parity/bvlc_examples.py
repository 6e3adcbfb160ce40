"""BVLC's examples in the working folder, on MNIST databases that real Caffe wrote."""

import gzip
import re
import shutil
from pathlib import Path

from tests.support import write

MNIST, SIAMESE = Path("examples/mnist"), Path("examples/siamese")
DATABASES = {
    MNIST: ("convert_mnist_data", "mnist_{}_lmdb"),
    SIAMESE: ("convert_mnist_siamese_data", "mnist_siamese_{}_leveldb"),
}


def lay_out(example, zoo, mnist_dir, real_caffe):
    example.mkdir(parents=True)
    for source in (zoo / "bvlc" / example).iterdir():
        shutil.copyfile(source, example / source.name)
    converter, database = DATABASES[example]
    for prefix, name in (("train", "train"), ("t10k", "test")):
        files = [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]
        for file in files:
            Path(file).write_bytes(gzip.decompress((mnist_dir / f"{file}.gz").read_bytes()))
        real_caffe.run(converter, *files, example / database.format(name))


def seeded_solver(path, **changes):
    """A copy of a solver for the CPU, with a seed and other `changes` to its fields."""
    text = path.read_text()
    for field, value in {"solver_mode": "CPU", "random_seed": 1701, **changes}.items():
        text, found = re.subn(rf"(?m)^{field}:.*$", f"{field}: {value}", text)
        text += f"\n{field}: {value}" * (not found)
    return write(f"seeded_{path.name}", text)
