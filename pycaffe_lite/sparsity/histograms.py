"""Histograms of weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pycaffe_lite.net import Net
from pycaffe_lite.sparsity.census import NEAR_ZERO, distinct_weights

_BINS = 81  # Odd, so that zero is in the middle of one.


def draw_histograms(figure: Any, nets: Mapping[str, Net]) -> None:
    """A column for each net on a matplotlib figure: all its weights, and those around zero."""
    weights = {name: _all_weights(net) for name, net in nets.items()}
    reach = max(NEAR_ZERO, *(float(np.abs(w).max(initial=0)) for w in weights.values()))
    most = max(1, *(w.size for w in weights.values()))
    figure.set_size_inches(0.8 + 2.7 * len(nets), 5)
    grid = figure.subplots(2, len(nets), sharey=True, squeeze=False)
    for (whole, zoom), (name, w) in zip(grid.T, weights.items(), strict=True):
        zeros = int(np.count_nonzero(w == 0))
        whole.set_title(f"{name}\n{zeros / max(1, w.size):.1%} exact zeros", fontsize=10)
        for axes, limit, unit in ((whole, reach, 1), (zoom, NEAR_ZERO, NEAR_ZERO)):
            counts, edges = np.histogram(w[w != 0] / unit, _BINS, (-limit / unit, limit / unit))
            axes.stairs(counts, edges, fill=True, label="other weights")
            axes.plot([0, 0], [0, zeros], "C3", linewidth=2, label="exact zeros")
            axes.set(yscale="log", ylim=(0.7, 2 * most))
            axes.yaxis.set_major_formatter("{x:,.0f}")
        whole.set_xlabel("weight")
        zoom.set_xlabel(f"weight / {NEAR_ZERO:g}")
    grid[0, 0].set_ylabel("count")
    grid[1, 0].set_ylabel("count, around zero")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def _all_weights(net: Net) -> Any:
    arrays = [blob.values.read_on_host().ravel() for (_, blob), *_ in distinct_weights(net)]
    weights = np.concatenate([np.zeros(0, np.float32), *arrays])
    return weights[np.isfinite(weights)]
