"""Times pycaffe-lite, real Caffe and PyTorch in turn, on the same nets.

Usage: CAFFE_PREFIX=... python benchmarks/speed.py [NET]...
It needs Linux, and nothing else running.
"""

import argparse
from pathlib import Path
from timeit import repeat

import numpy as np
from contest import CORES, Contest, ours, pytorch, real_caffe, scratch_folder_with_mnist
from workloads import WORKLOADS, describe_for_pytorch, write

from pycaffe_lite import Net, backends
from pycaffe_lite.schema import messages as pb

COLUMNS = "net|ms|of peak|1 thread|Caffe|PyTorch|MB|Caffe MB|PyTorch MB"


def operations(workload, net):
    """Floating-point operations in an iteration's matrix products, done directly."""
    total = 0
    for node in net.nodes:
        layer, top = node.layer, node.top[0]
        if layer.type in ("Convolution", "InnerProduct"):
            forward = top.count * layer.blobs[0].count // layer.blobs[0].shape[0]
        elif layer.type == "LSTM":
            forward = top.shape[0] * top.shape[1] * (layer.blobs[0].count + layer.blobs[-1].count)
        else:
            continue
        total += 2 * forward * (1 + workload.trains * (1 + node.op.propagate_down[0]))
    return total


def peak_speed(size=1536):
    """Operations a second in a large product: the better of NumPy's and ours."""
    a, b, c = np.random.default_rng(0).random((3, size, size), np.float32)
    products = (lambda: backends.current().gemm(a, b, c), lambda: np.matmul(a, b, out=c))
    return 2 * size**3 / min(min(repeat(product, number=1, repeat=15)) for product in products)


def compete(name, peak, rounds, seconds):
    workload = WORKLOADS[name]()
    workload.net.state.phase = pb.TRAIN if workload.trains else pb.TEST
    net, path = Net.from_spec(workload.net), write(workload, name)
    Path("layers.json").write_text(describe_for_pytorch(workload, net))
    thread_counts = sorted({1, len(CORES)})
    contestants = {"ours": ours(path), "one thread": ours(path, 1)}
    for threads in thread_counts:
        contestants["caffe", threads] = real_caffe(path, threads)
        contestants["pytorch", threads] = pytorch("layers.json", threads)
    contestants["ours"].measure(0)  # Compiles the kernels.
    contest = Contest(contestants, rounds, seconds)

    peers = [min(((p, n) for n in thread_counts), key=contest.figure) for p in ("caffe", "pytorch")]
    time = contest.figure("ours")
    return [
        name,
        f"{time:.1f}",
        f"{operations(workload, net) / (time / 1000) / peak:.0%}",
        *(f"{contest.ratio(other, 'ours'):.2f}" for other in ("one thread", *peers)),
        *(
            f"{contest.figure(each, 'peak'):.0f} (+{contest.figure(each, 'added'):.0f})"
            for each in ("ours", *peers)
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nets", nargs="*", metavar="NET", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="of timing, for each run")
    args = parser.parse_args()
    peak = peak_speed()
    print(f"{len(CORES)} cores; a large matrix product runs at {peak / 1e9:.0f} GFLOP/s.")
    print("Ratios are time / ours, each peer at its better thread count.")
    print("Memory is the peak (and its excess over the imports).\n")
    print(f"|{COLUMNS}|\n{'|---' * len(COLUMNS.split('|'))}|")
    with scratch_folder_with_mnist():
        for name in args.nets or WORKLOADS:
            print(f"|{'|'.join(compete(name, peak, args.rounds, args.seconds))}|", flush=True)


if __name__ == "__main__":
    main()
