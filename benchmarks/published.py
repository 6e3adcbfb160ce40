"""Times published nets: inference against ONNX Runtime and OpenCV 4, training against PyTorch.

Usage: CAFFE_ZOO=... OPENCV4_PYTHON=... python benchmarks/published.py inference|training [NET]...
It needs Linux, and nothing else running.
"""

import argparse
from contextlib import chdir
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import zoo
from contest import THREADS, Contest, ours, pytorch, runtime
from workloads import Workload, describe_for_pytorch, write

from pycaffe_lite import Net
from pycaffe_lite.export import export_onnx


def inference(published, batch):
    net = zoo.with_random_weights(spec := zoo.deployed(published, batch))
    path, weights = write(Workload(spec, trains=False), "net"), "net.caffemodel"
    net.save(weights)
    export_onnx(net, "net.onnx")
    np.save("x.npy", np.random.default_rng(0).random(net.blobs[net.inputs[0]].shape, np.float32))
    return {
        "ours": ours(path, weights=[weights]),
        "ONNX Runtime": runtime("onnxruntime", ["x.npy", "net.onnx"], THREADS),
        "OpenCV 4": runtime("opencv", ["x.npy", published.path, weights], THREADS),
    }


def training(published, batch):
    workload = zoo.training(published)
    Path("layers.json").write_text(describe_for_pytorch(workload, Net.from_spec(workload.net)))
    return {"ours": ours(write(workload, "net")), "PyTorch": pytorch("layers.json", THREADS)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=("inference", "training"))
    parser.add_argument("nets", nargs="*", metavar="NET", help=", ".join(zoo.NETS))
    parser.add_argument("--batch", type=int, default=1, help="for inference")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each run")
    args = parser.parse_args()
    infers, ratios = args.task == "inference", {}
    print("Each peer's time over ours, from the best rounds, and the peak memory.")
    for name in args.nets or [n for n, net in zoo.NETS.items() if infers or net.training_batch]:
        with TemporaryDirectory() as folder, chdir(folder):
            contestants = (inference if infers else training)(zoo.NETS[name], args.batch)
            contestants["ours"].measure(0)  # Compiles the kernels.
            contest = Contest(contestants, args.rounds, args.seconds)
        cells = [f"{contest.best('ours'):.2f} ms, {contest.figure('ours', 'peak'):.0f} MB"]
        for peer in list(contestants)[1:]:
            ratios.setdefault(peer, []).append(ratio := contest.best(peer) / contest.best("ours"))
            cells.append(f"{peer} {ratio:.2f}, {contest.figure(peer, 'peak'):.0f} MB")
        print(name, *cells, sep=" | ", flush=True)
    print("Geometric mean", *(f"{x} {geometric_mean(r):.2f}" for x, r in ratios.items()), sep=" | ")


if __name__ == "__main__":
    main()
