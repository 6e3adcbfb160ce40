"""Measures the memory that reading a data set takes, at one and at ten times MNIST's size.

Usage: python benchmarks/data_memory.py --mnist DIR
It needs Linux, plyvel, and 3 GB of temporary disk space.
"""

import argparse
import multiprocessing
import re
from contextlib import chdir
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

import pycaffe_lite as caffe
from pycaffe_lite.data import mnist
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record

BATCH, COPIES = 100, (1, 10)
SOURCES = {
    "LMDB": ("Data", 'data_param { source: "lmdb" backend: LMDB'),
    "LevelDB": ("Data", 'data_param { source: "leveldb" backend: LEVELDB'),
    "HDF5": ("HDF5Data", 'hdf5_data_param { source: "plain.txt"'),
    "HDF5, shuffled": ("HDF5Data", 'hdf5_data_param { source: "plain.txt" shuffle: true'),
    "HDF5, gzip": ("HDF5Data", 'hdf5_data_param { source: "gzip.txt"'),
    "HDF5, gzip, shuffled": ("HDF5Data", 'hdf5_data_param { source: "gzip.txt" shuffle: true'),
}


def write_sources(digits, copies):
    records = list(map(encode_record, digits.images, digits.labels.tolist()))
    for backend in ("lmdb", "leveldb"):
        numbered = enumerate(chain.from_iterable(repeat(records, copies)))
        write_database(backend, ((b"%08d" % n, record) for n, record in numbered), backend)
    for name, compression in (("plain", None), ("gzip", 1)):
        with h5py.File(f"{name}.h5", "w") as file:
            for dataset, rows in zip(("data", "label"), digits, strict=True):
                repeated = np.concatenate([rows] * copies)
                file.create_dataset(dataset, data=repeated, compression=compression)
        Path(f"{name}.txt").write_text(f"{name}.h5")


def peak_megabytes(name, images):
    """Reads every image once. The kernel's high-water mark counts mapped pages too."""
    kind, settings = SOURCES[name]
    Path("net.prototxt").write_text(
        f'layer {{ name: "data" type: "{kind}" top: "data" top: "label" '
        f"{settings} batch_size: {BATCH} }} }}"
    )
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    for _ in range(images // BATCH):
        net.forward()
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", type=Path, default=mnist.SAMPLE, help="a folder of idx files")
    digits, _ = mnist.read_folder(parser.parse_args().mnist)
    sizes, peaks = [copies * len(digits.labels) for copies in COPIES], {}
    for copies, images in zip(COPIES, sizes, strict=True):
        with TemporaryDirectory() as folder, chdir(folder):
            write_sources(digits, copies)
            for name in SOURCES:
                with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
                    peaks[name, images] = fresh_process.apply(peak_megabytes, (name, images))

    print("Peak resident MB of a process that reads one epoch")
    print(f"{'images':22}{''.join(f'{images:10,}' for images in sizes)}")
    for name in SOURCES:
        print(f"{name:22}{''.join(f'{peaks[name, images]:10.0f}' for images in sizes)}")


if __name__ == "__main__":
    main()
