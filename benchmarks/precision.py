"""Exports a net in int8 and in fp16, and prints each file's size, score and speed.

Usage: python benchmarks/precision.py TRAIN_TEST.prototxt WEIGHTS [--iterations 100] [--threads 1]
Run it where the net finds its databases. A deploy net needs --calibration DIR, and perhaps --mean.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pycaffe_lite as caffe
from pycaffe_lite.export import export_files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("weights")
    parser.add_argument("--iterations", type=int, default=100, help="batches of TEST data")
    parser.add_argument("--calibration", help="a folder of pictures")
    parser.add_argument("--mean", type=float, nargs="+")
    parser.add_argument("--threads", type=int, default=1)
    options = vars(parser.parse_args())
    caffe.set_num_threads(options.pop("threads"))
    files = options.pop("model"), options.pop("weights")
    for precision in ("int8", "fp16"):
        with TemporaryDirectory() as folder:
            path = Path(folder, "net.onnx")
            found = export_files(
                *files, path, precision=precision, max_drop=100, **options
            ).comparison
        smaller, faster = (before / after for before, after in (found.sizes, found.seconds))
        print(
            *found.lines(), f"  {smaller:.2f} times smaller, {faster:.2f} times as fast", sep="\n"
        )


if __name__ == "__main__":
    main()
