"""The study's training runs. Each has a folder of its own, and is not repeated once finished."""

from contextlib import chdir
from pathlib import Path

from google.protobuf import text_format

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, read_solver

MODELS = Path(__file__).resolve().parents[2] / "models"
LENET = MODELS / "lenet/lenet_train_test.prototxt"
LENET_BN = MODELS / "lenet_bn/lenet_bn_train_test.prototxt"
STAGES = ("1_prune", "2_settle", "3_debias", "4_finish")
SEEDS = (1, 2, 3)


def inside(name):
    """Works in a run's folder, from which the shared databases are at `data/`."""
    folder = Path("runs", name)
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / "data").symlink_to("../../data")
    return chdir(folder)


def train(solver_file, seed=1, **changes):
    """Returns the net's file and the final weights."""
    settings = read_solver(solver_file)
    if "weights" in changes:
        settings.ClearField("weights")
    settings.MergeFrom(pb.SolverParameter(random_seed=seed, snapshot=0, **changes))
    settings.ClearField("test_iter")
    weights = Path(f"{settings.snapshot_prefix}_iter_{settings.max_iter}.caffemodel")
    if not weights.exists():
        print("training", Path.cwd().name, solver_file.name, flush=True)
        caffe.Solver(settings, solver_file).solve()
    model = Path(settings.net) if Path(settings.net).exists() else solver_file.parent / settings.net
    return model.resolve(), weights.resolve()


def write_net(spec, name="net.prototxt"):
    Path(name).write_text(text_format.MessageToString(spec))
    return name


def lenet_with_dropout():
    spec = read_net(LENET)
    position = [layer.name for layer in spec.layer].index("ip2")
    spec.layer.insert(
        position, pb.LayerParameter(name="drop", type="Dropout", bottom=["ip1"], top=["ip1"])
    )
    return write_net(spec)


def lenet_with_batch_norm():
    spec = read_net(LENET_BN)
    return write_net(pb.NetParameter(layer=[x for x in spec.layer if x.type != "Dropout"]))


def regularizers():
    """LeNet's recipe, with one thing changed at a time."""
    plain = MODELS / "lenet/lenet_solver.prototxt"
    runs = {
        "no penalty": lambda: train(plain, weight_decay=0),
        "L2": lambda: train(plain),
        "L1": lambda: train(MODELS / "lenet/lenet_l1_solver.prototxt"),
        "proximal L1": lambda: train(MODELS / "lenet/lenet_proximal_l1_solver.prototxt"),
        "Dropout": lambda: train(plain, weight_decay=0, net=lenet_with_dropout()),
        "BatchNorm": lambda: train(plain, weight_decay=0, net=lenet_with_batch_norm()),
        "BatchNorm, rate x 10": lambda: train(
            plain, weight_decay=0, net=lenet_with_batch_norm(), base_lr=0.1
        ),
    }
    results = {}
    for name, run in runs.items():
        with inside(name):
            results[name] = run()
    return results


def shrink(trained, prefix):
    model, weights = trained
    report = caffe.shrink(caffe.Net(model, caffe.TRAIN, weights=weights), prefix)
    return report.model.resolve(), report.weights.resolve()


def shrunk_recipe(seed):
    with inside(f"lenet_shrunk {seed}"):
        for stage in STAGES:
            trained = train(MODELS / f"lenet_shrunk/{stage}_solver.prototxt", seed)
            if stage == "2_settle":
                shrink(trained, "snapshots/lenet_shrunk")
    return trained


def from_scratch(model, seed):
    """A net from its fillers, for as many iterations as a recipe and with the same last stage."""
    with inside(f"scratch {seed}"):
        _, weights = train(
            MODELS / "lenet/lenet_solver.prototxt", seed, net=str(model), max_iter=18_000
        )
        finish = MODELS / "lenet_shrunk/4_finish_solver.prototxt"
        return train(finish, seed, net=str(model), weights=[str(weights)])


def dense_resnet(seed):
    with inside(f"resnet {seed}"):
        return train(MODELS / "resnet/resnet_solver.prototxt", seed)


def narrow_resnet(seed):
    """The dense one, trained on towards a third of its multiply-adds, and shrunk."""
    _, weights = dense_resnet(seed)
    with inside(f"resnet {seed}"):
        solver = MODELS / "resnet/resnet_third_solver.prototxt"
        return shrink(train(solver, seed, weights=[str(weights)]), "small")
