"""LeNet's accuracy against the number of weights that it keeps, by four methods."""

from statistics import median

import numpy as np
from scoring import accuracy, cut_at, load
from training import MODELS, SEEDS, inside, train

import pycaffe_lite as caffe

WEIGHTS, PENALTIES = 430_500, (5e-4, 1e-3)
SHORT_RUN = {"weight_decay": 2e-4, "weight_noise": 0}
KEPT = {1537: {}, 4305: {"max_iter": 12_000, **SHORT_RUN}}
"""Numbers of weights, each with how a run towards it differs from the recipe."""
RECIPE = MODELS / "lenet_pruned/lenet_pruned_solver.prototxt"


def keeping(net, count):
    sizes = np.concatenate([abs(blobs[0].data).ravel() for blobs in net.params.values()])
    return cut_at(net, np.sort(sizes)[-count])


def caffes_l1(count):
    with inside("L1"):
        return keeping(load(train(MODELS / "lenet/lenet_l1_solver.prototxt")), count)


def proximal_l1(penalty):
    with inside(f"proximal L1 {penalty}"):
        return load(train(MODELS / "lenet/lenet_proximal_l1_solver.prototxt", weight_decay=penalty))


def by_magnitude(count):
    """The dense net loses its smallest weights at once, and retrains with the recipe's rule."""
    with inside("L2"):
        dense = load(train(MODELS / "lenet/lenet_solver.prototxt"))
    with inside(f"magnitude {count}"):
        keeping(dense, count).save("cut.caffemodel")
        frozen = {"target_sparsity": 0, "freeze_zeros": True, "weights": ["cut.caffemodel"]}
        return load(train(RECIPE, max_iter=5000, **SHORT_RUN, **frozen))


def to_target(count, seed):
    with inside(f"target {count} {seed}"):
        return load(train(RECIPE, seed, target_sparsity=1 - count / WEIGHTS, **KEPT[count]))


def point(*nets):
    """The weights kept, the median accuracy, and each net's."""
    total, scores = caffe.measure_sparsity(nets[0]).total, list(map(accuracy, nets))
    return total.weights - total.zeros, median(scores), scores


def study(figure):
    """Draws the curves, and returns a table."""
    curves = {
        "Caffe's L1 and a threshold": [point(caffes_l1(count)) for count in KEPT],
        "Proximal L1": [point(proximal_l1(penalty)) for penalty in reversed(PENALTIES)],
        "Magnitude pruning, retrained": [point(by_magnitude(count)) for count in KEPT],
        "target_sparsity": [point(*(to_target(count, x) for x in SEEDS)) for count in KEPT],
    }
    figure.set_size_inches(6, 3.8)
    axes, rows = figure.subplots(), [("Method", "Weights kept", "Accuracy", "By seed")]
    for (name, points), marker in zip(curves.items(), "osD^", strict=True):
        counts, medians, _ = zip(*points, strict=True)
        axes.plot(counts, 100 * np.array(medians), f"{marker}-", label=name)
        for count, middle, scores in points:
            each = ", ".join(f"{score:.2%}" for score in scores) * (len(scores) > 1)
            rows.append((name, f"{count:,}", f"{middle:.2%}", each))
    axes.set(xscale="log", xlabel="weights kept", ylabel="test accuracy, %", ylim=(96, 99.5))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xticks([1500, 3000, 5000, 10_000])
    axes.grid(alpha=0.3)
    axes.legend()
    return rows
