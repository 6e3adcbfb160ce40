"""Times training in pycaffe-lite and in eager PyTorch, on one GPU and at one precision.

Usage: python benchmarks/gpu.py [--pytorch PYTHON] [NET]...
It needs Linux, CuPy, and nothing else running on the GPU.
"""

import argparse
import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from contest import PEERS, THREADS, Contest, Contestant, ours
from workloads import describe_for_pytorch, resnet50_training, shipped, write

from pycaffe_lite import Net, set_cpu_backend
from pycaffe_lite.schema import messages as pb

BATCH = 64
WORKLOADS = {
    "lenet": lambda: shipped("lenet", data=(BATCH, 1, 28, 28), label=(BATCH,)),
    "resnet50": lambda: resnet50_training(BATCH),
}
PRECISIONS = ("float32", "tf32")
ORDERS = ("channels_first", "channels_last")
COLUMNS = "net|precision|ms|PyTorch|GPU MB|PyTorch GPU MB"


def compete(name, precision, args):
    workload = WORKLOADS[name]()
    workload.net.state.phase = pb.TRAIN
    Path("layers.json").write_text(describe_for_pytorch(workload, Net.from_spec(workload.net)))
    os.environ["CUPY_TF32"] = str(int(precision == "tf32"))
    contestants = {"ours": ours(write(workload, name))}
    contestants["ours"].command.append("gpu")
    for order in ORDERS:
        command = [args.pytorch, PEERS / "time_torch.py", "layers.json", "gpu", precision, order]
        contestants[order] = Contestant(command, THREADS)
    contest = Contest(contestants, args.rounds, args.seconds)

    peer = min(ORDERS, key=contest.figure)
    figures = [f"{contest.figure('ours'):.2f}", f"{contest.ratio(peer, 'ours'):.2f}"]
    return name, precision, *figures, *(f"{contest.figure(x, 'gpu'):.0f}" for x in ("ours", peer))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nets", nargs="*", metavar="NET", help=", ".join(WORKLOADS))
    parser.add_argument(
        "--pytorch", type=os.path.abspath, default=sys.executable, help="a Python with PyTorch"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of timing, for each run")
    args = parser.parse_args()
    set_cpu_backend("numpy")  # This process only works out shapes, and Numba may be absent.
    print(f"An SGD iteration at batch {BATCH}, with the inputs already on the GPU.")
    print("PyTorch's column is its time / ours, in its better memory order.\n")
    print(f"|{COLUMNS}|\n{'|---' * len(COLUMNS.split('|'))}|")
    with TemporaryDirectory() as folder, chdir(folder):
        for name in args.nets or WORKLOADS:
            for precision in PRECISIONS:
                print(f"|{'|'.join(compete(name, precision, args))}|", flush=True)


if __name__ == "__main__":
    main()
