"""Reruns the regularisation study: prints its tables and draws its pictures.

It trains for about 420,000 iterations. Finished runs are kept in the working folder.
"""

import argparse
from contextlib import chdir
from pathlib import Path

import lasso
import pruning
import training
from scoring import accuracy, cut_at, load, median_score

import pycaffe_lite as caffe
from pycaffe_lite.cli.figures import figure_in
from pycaffe_lite.data import mnist
from pycaffe_lite.sparsity.histograms import draw_histograms

COSTS = ("Accuracy", "Nonzero weights", "Multiply-adds", "ONNX kB", "Zipped kB", "ms", "Speed-up")


def print_table(rows):
    heading, *body = rows
    for row in (heading, ["---"] * len(heading), *body, ()):
        print(f"| {' | '.join(map(str, row))} |" if row else "", flush=True)


def cost_table(scores):
    yield "Net", *COSTS
    for name, s in scores.items():
        sizes = (
            f"{n:,.0f}" for n in (s.nonzeros, s.multiply_adds, s.kilobytes, s.zipped_kilobytes)
        )
        yield name, f"{s.accuracy:.2%}", *sizes, f"{s.milliseconds:.2f}", f"{s.speed_up:.1f}"


def widths(net):
    return "-".join(str(layer.units) for layer in caffe.measure_sparsity(net).layers.values())


def compare_regularizers(runs, picture):
    nets = {name: load(trained) for name, trained in runs.items()}
    rows = [("Regulariser", "Accuracy", "Exact zeros", "Others below 1e-4")]
    for name, net in nets.items():
        total = caffe.measure_sparsity(net).total
        shares = (f"{count / total.weights:.1%}" for count in (total.zeros, total.near_zeros))
        rows.append((name, f"{accuracy(net):.2%}", *shares))
    print_table(rows)
    with figure_in(picture) as figure:
        draw_histograms(figure, nets)


def weigh_sparsity(runs, picture):
    dense, seeds = load(runs["L2"]), training.SEEDS
    shrunk = [training.shrunk_recipe(seed) for seed in seeds]
    scratch = [
        training.from_scratch(net, seed) for (net, _), seed in zip(shrunk, seeds, strict=True)
    ]
    families = {
        "Dense, L2": [dense],
        "Caffe's L1, cut at 1e-4": [cut_at(load(runs["L1"]), 1e-4)],
        "Caffe's L1, cut at 1e-2": [cut_at(load(runs["L1"]), 1e-2)],
        "target_sparsity: 0.99": [pruning.to_target(4305, seed) for seed in seeds],
        "Shrunk recipe": list(map(load, shrunk)),
        "Its widths, from scratch": list(map(load, scratch)),
    }
    scores = print_families(families, dense)
    with figure_in(picture) as figure:
        draw_costs(figure, scores)


def print_families(families, dense):
    scores = {name: median_score(nets, dense) for name, nets in families.items()}
    print_table(cost_table(scores))
    by_seed = [
        (name, *(f"{accuracy(net):.2%} ({widths(net)})" for net in nets))
        for name, nets in families.items()
        if len(nets) > 1
    ]
    print_table([("Net", *(f"Seed {seed}" for seed in training.SEEDS)), *by_seed])
    return scores


def compare_resnets():
    dense = [load(training.dense_resnet(seed)) for seed in training.SEEDS]
    narrow = [load(training.narrow_resnet(seed)) for seed in training.SEEDS]
    print_families({"Dense": dense, "A third": narrow}, dense[0])


def draw_costs(figure, scores):
    costs = {
        "nonzeros": "nonzero weights",
        "zipped_kilobytes": "zipped kB",
        "milliseconds": "ms a batch",
    }
    figure.set_size_inches(10, 3.8)
    panels = figure.subplots(1, len(costs), sharey=True)
    for axes, (field, label) in zip(panels, costs.items(), strict=True):
        for (name, s), marker in zip(scores.items(), "osD^vP", strict=True):
            axes.plot(getattr(s, field), 100 * s.accuracy, marker, label=name)
        axes.set(xscale="linear" if field == "milliseconds" else "log", xlabel=label)
        axes.xaxis.set_major_formatter("{x:,.6g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("test accuracy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fashion-mnist", type=Path, required=True, help="its folder of idx files")
    parser.add_argument("--mnist", type=Path, help="its folder of idx files (default: download it)")
    parser.add_argument("--folder", type=Path, default=Path("study"), help="the working folder")
    args = parser.parse_args()
    for name, source in (("mnist", args.mnist), ("fashion_mnist", args.fashion_mnist)):
        paths = mnist.database_paths(args.folder / "data" / name)
        if not paths[0].exists():
            sets = mnist.read_folder(source) if source else mnist.download()
            for digits, path in zip(sets, paths, strict=True):
                mnist.write_database(digits, path)

    pictures = training.MODELS.parent / "docs" / "pictures"
    with chdir(args.folder):
        with figure_in(pictures / "lasso.png") as figure:
            print_table(lasso.study(figure))
        runs = training.regularizers()
        compare_regularizers(runs, pictures / "histograms.png")
        weigh_sparsity(runs, pictures / "costs.png")
        with figure_in(pictures / "pruning.png") as figure:
            print_table(pruning.study(figure))
        compare_resnets()


if __name__ == "__main__":
    main()
