"""Each mistake ends the command with its cause, in a process that has little memory."""

import gzip
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data.database import write_database
from tests.safety.runs import COMMAND
from tests.support import (
    data,
    dense,
    inputs,
    layer,
    make_net,
    make_solver,
    needs_unix,
    write,
    write_digits,
)

CAP = 2**30
LOSS = layer("SoftmaxWithLoss", "y label", "loss")
NET = data() + dense("data", "y", 3) + LOSS
SOLVER = 'base_lr: 0.1 lr_policy: "fixed" max_iter: 9 random_seed: 1 '
TRAIN, TEST = "train --solver solver.prototxt", "test --model net.prototxt --weights w"
REFUSALS = {}


def refusal(message):
    """The function prepares the files, and returns the command."""

    def add(prepare):
        REFUSALS[prepare.__name__] = prepare, message

    return add


def training(net=NET, settings=SOLVER):
    write("net.prototxt", net)
    write("solver.prototxt", f'net: "net.prototxt" {settings}')
    return TRAIN


def scoring(trained=NET, size=None):
    make_net(trained).save("w")
    os.truncate("w", Path("w").stat().st_size if size is None else size)
    write("net.prototxt", NET)
    return TEST


@refusal("layer 'loss' (SoftmaxWithLoss): label 2 is out of range")
def label():
    return training(data() + dense("data", "y", 2) + LOSS)


@refusal("the loss is nan at iteration 1")
def loss():
    return training(settings=SOLVER.replace("0.1", "inf"))


@refusal("layer 'y' (InnerProduct) has weights that are not finite at iteration 1")
def weight():
    return training(settings=SOLVER.replace("0.1", "inf") + "snapshot: 1")


@refusal("w holds no layers")
def empty_weights():
    return scoring(size=0)


@refusal("w is damaged or cut short")
def cut_weights():
    return scoring(size=500)


@refusal("the limit for such a file is 2,147,483,647")
def vast_weights():
    return scoring(size=2**31)


@refusal("reading w needs 1.5 GiB of memory")
def weights_larger_than_memory():
    return scoring(size=3 * 2**29)


@refusal("w has no weights for 'y'; it has them for 'other'")
def unrelated_weights():
    scoring(data() + dense("data", "other", 3))
    return f"{training()} --weights w"


@refusal("w has no weights for 'z'")
def unloaded_layer():
    scoring()
    write("net.prototxt", NET + dense("y", "z", 2))
    return TEST


@refusal("layer 'y' (InnerProduct): an earlier layer with weights has the same name")
def one_name_twice():
    return training(NET + dense("y", "z", 2, name="y"))


@refusal("old_iter_0.solverstate: it is a state of SGD, but the solver's type is Nesterov")
def another_rules_state():
    _, state = make_solver(NET, SOLVER + 'snapshot_prefix: "old"').snapshot()
    return training(settings=SOLVER + 'type: "Nesterov"') + f" --snapshot {state}"


@refusal("the database none is empty")
def empty_database():
    write_database("none", [])
    return training(NET.replace("digits", "none"))


@refusal("the database digits is cut short")
def cut_database():
    os.truncate("digits/data.mdb", Path("digits/data.mdb").stat().st_size - 1)
    return training()


@refusal("the database big is damaged: page 3")
def corrupt_database():
    write_digits("big", shape=(1, 30, 30))
    pages = np.memmap("big/data.mdb")
    pages[3 * os.sysconf("SC_PAGESIZE") :][:16] = 0
    return training(NET.replace("digits", "big"))


@refusal("layer 'p' (Pooling): with kernel (1, 1) and stride (4, 4), the last window lies wholly")
def empty_window():
    return training(NET + layer("Pooling", "data", "p", "pooling_param {kernel_size: 1 stride: 4}"))


@refusal("solver.prototxt: regularization_type is 'l3'")
def unknown_penalty():
    return training(settings=SOLVER + 'regularization_type: "l3"')


@refusal("for layer 'z0' (InnerProduct), needs 9.5 GiB of memory")
def weights_that_do_not_fit():
    return training(NET + "".join(dense("data", f"z{i}", 10**6) for i in range(30)))


@refusal("of the 1.0 GiB of the address-space limit")
def batch_that_does_not_fit():
    return training(NET.replace("batch_size: 4", "batch_size: 10000000"))


@refusal("layer 'input' (Input): shape (65536, 65536) has more than the 2,147,483,647 elements")
def vast_blob():
    return training(inputs(x=(2**16, 2**16)))


@refusal("the limit for such a file is 67,108,864")
def vast_prototxt():
    training()
    os.truncate("net.prototxt", 2**26 + 1)
    return TRAIN


@refusal("w is not a caffemodel")
def endless_nesting():
    scoring()
    Path("w").write_bytes(b"\x7b" * 10**6 + b"\x7c" * 10**6)  # Groups that open, and then close.
    return TEST


@refusal("images does not hold the (1, 2, 2) images")
def gzip_bomb():
    header = bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 2])
    Path("images").write_bytes(gzip.compress(header) + gzip.compress(bytes(2**20)) * 2000)
    return "convert_mnist_data images images db"


@pytest.mark.parametrize("name", REFUSALS)
@needs_unix("a limit on memory")
def test_refusal(name):
    write_digits()
    prepare, message = REFUSALS[name]
    arguments = prepare().split()
    arguments += ["--backend", "numpy"] if arguments[0] in ("train", "test") else []
    capped = f"import resource as r, sys; r.setrlimit(r.RLIMIT_AS, ({CAP}, {CAP})); "
    capped += "from pycaffe_lite.cli.main import main; sys.exit(main())"
    result = subprocess.run(
        [COMMAND[0], "-c", capped, *arguments],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread takes address space.
        capture_output=True,
        text=True,
        check=False,
    )
    assert message in result.stderr.splitlines()[-1]
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert not list(Path().glob("solver_iter_*"))


def test_a_solver_class_that_contradicts_the_type():
    training(settings=SOLVER + 'type: "Adam"')
    with pytest.raises(caffe.CaffeError, match=r"^solver.prototxt: its type is 'Adam', which SGD"):
        caffe.SGDSolver("solver.prototxt")
