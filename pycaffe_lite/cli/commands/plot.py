"""Draw the loss, accuracy, share of zeros and learning rate in training logs."""

import re
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

from pycaffe_lite.cli.figures import figure_in
from pycaffe_lite.cli.results import read_results
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.logs import printable
from pycaffe_lite.training_log import TrainingLog

_PANELS = ("loss", "accuracy", "other outputs", "share of zeros", "learning rate")
_MOST_MARKERS = 60

_Curves = dict[tuple[str, str], list[tuple[int, float]]]
"""The points of each curve, by the log's name and the curve's."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG", help="from Caffe or pycaffe-lite")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="a .png, .svg or .pdf (default: LOG.png)"
    )


def run(args: Namespace) -> None:
    output = args.output or Path(f"{args.logs[0]}.png")
    refuse_overwriting(output, args.logs)
    with figure_in(output) as figure:
        draw(figure, {path: read_results(path) for path in args.logs})
    print(f"Wrote {output}")


def draw(figure: Any, logs: dict[str, TrainingLog]) -> None:
    panels: dict[str, _Curves] = {title: defaultdict(list) for title in _PANELS}
    for path, log in logs.items():
        for title, name, iteration, value in _points(log):
            panels[title][path if len(logs) > 1 else "", name].append((iteration, value))
    panels = {title: curves for title, curves in panels.items() if curves or title == "loss"}
    figure.set_size_inches(9, 0.6 + 2.6 * len(panels))
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    colours: dict[tuple[str, str], str] = {}
    for axes, (title, curves) in zip(all_axes, panels.items(), strict=True):
        axes.set_ylabel(title)
        _draw_panel(axes, curves, colours)
    all_axes[-1].set_xlabel("iteration")


def _points(log: TrainingLog) -> Iterator[tuple[str, str, int, float]]:
    """Each point, as (its panel, its curve, the iteration, the value)."""
    for record in log.records:
        net = {None: "train", 0: "test"}.get(record.test_net, f"test #{record.test_net}")
        if record.loss is not None:
            yield "loss", net, record.iteration, record.loss
        if record.zeros is not None:
            yield "share of zeros", "weights", record.iteration, record.zeros
        for name, values in record.outputs.items():
            if len(values) == 1 and name not in record.loss_outputs:
                is_accuracy = re.search(r"acc|top.?\d", name, re.IGNORECASE)
                title = "accuracy" if is_accuracy else "other outputs"
                curve = net if name == "accuracy" else f"{net} {name}"
                yield title, curve, record.iteration, values[0]
    for _, iteration, rate in log.rates:
        yield "learning rate", "train", iteration, rate


def _draw_panel(axes: Any, curves: _Curves, colours: dict[tuple[str, str], str]) -> None:
    """A curve's name keeps its colour from panel to panel."""
    for (path, name), points in curves.items():
        colour = colours.setdefault((path, name), f"C{len(colours)}")
        label = printable(f"{name}, {path}" if path else name)
        axes.plot(
            *zip(*points, strict=True),
            color=colour,
            label=label,
            linewidth=1.2,
            marker="." if len(points) <= _MOST_MARKERS else None,
        )
        if lost := [iteration for iteration, value in points if not isfinite(value)]:
            # A line leaves these out, so a run that diverged would only seem to have ended.
            top_edge = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            marks = {"marker": "x", "color": colour, "label": f"{label}: not finite"}
            axes.scatter(lost, [1] * len(lost), **top_edge, **marks)
            axes.update_datalim([(min(lost), 1), (max(lost), 1)], updatey=False)
    values = [value for points in curves.values() for _, value in points if isfinite(value)]
    is_a_share = axes.get_ylabel() in ("accuracy", "share of zeros")
    if not is_a_share and values and 0 < 30 * min(values) < max(values):
        axes.set_yscale("log")
    axes.grid(alpha=0.3)
    if curves:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
