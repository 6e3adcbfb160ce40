"""What a script should read: its results in float64, on values that rounding cannot tip over.

A gradient jumps at ReLU's kink and at a tie in a maximum. So the oracle tries one seed after
another, until every such decision has a margin above the error that a backend is allowed.
"""

from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests.properties.nets import random_net
from tests.properties.probes import play
from tests.properties.scripts import random_script
from tests.properties.support import magnitude, solver_of

TOLERANCE = 2e-5
"""Relative to `magnitude`."""
_LARGEST = 100
"""Beyond it, what later layers cancel or saturate would leave too much of the rounding."""
_NETS, _SEEDS = 20, 8


class Oracle:
    """A random net and a script for it, with all that the script should read."""

    def __init__(self, r, plain=False, deployed=False):
        for _ in range(_NETS):  # Some have ties built in: the maximum of a blob and its own ReLU.
            self.sketch = random_net(r, plain, deployed)
            if deployed:  # So that the tuned backend runs it through a compiled plan.
                self.sketch.spec.force_backward = False
            script = random_script(self.sketch, r)
            for seed in range(_SEEDS):
                self.case = {"script": script, "keeps_views": False, "seed": seed}
                with suppress(_CloseCallError), backends.using(Backend(np, np.float64)):
                    solver = solver_of(self.sketch)
                    self._sums = _Referee(solver.net).sums
                    self._expected = play(caffe, solver, self.case)
                    if max(self._errors(self._after_rounding()).values()) < TOLERANCE / 10:
                        return
        raise AssertionError("every net has close calls or values that are too large")

    def assert_agrees(self, found, who):
        who = f"{who}, on {self.sketch}with {self.case}"
        shapes = [{what: x.shape for what, x in each.items()} for each in (found, self._expected)]
        assert shapes[0] == shapes[1], who
        for what, error in self._errors(found).items():
            assert error <= TOLERANCE, f"{what} is off by {error:.2g}, in {who}"

    def _errors(self, found):
        return {
            what: np.abs(found[what] - values).max()
            / max(magnitude(values), self._sums.get(what.partition(" at ")[0], 0))
            for what, values in self._expected.items()
        }

    def _after_rounding(self):
        """Some nets magnify float32's rounding, as BatchNorm does on a batch of two."""
        solver, generator = solver_of(self.sketch), np.random.default_rng(0)

        def disturb(position):
            for top in solver.net.nodes[position].top:
                values = top.values.update()
                values *= 1 + np.finfo(np.float32).eps * generator.standard_normal(top.shape)

        solver.net.after_forward(disturb)
        return play(caffe, solver, self.case)


class _CloseCallError(Exception):
    pass


class _Referee:
    def __init__(self, net):
        self.nodes = net.nodes
        self.rectified = set()
        """The blobs whose zeros come from a ReLU. Those are exact, so they tie alike everywhere."""
        self.sums = {}
        """For a parameter's gradient, how large its sum is before the terms cancel."""
        net.before_forward(self.before_forward)
        net.before_backward(self.before_backward)

    def before_forward(self, position):
        node = self.nodes[position]
        spec = node.layer.spec
        # A layer in place finds its input in its top.
        blobs = [node.top[i] if i in node.op.in_place else x for i, x in enumerate(node.bottom)]
        exact = self.rectified.issuperset(spec.bottom)
        _judge(node.layer, [blob.values.read() for blob in blobs], exact)
        self.rectified.difference_update(spec.top)
        if spec.type == "ReLU" or (exact and spec.type in ("Split", "Pooling", "Dropout")):
            self.rectified.update(spec.top)

    def before_backward(self, position):
        node = self.nodes[position]
        if any(magnitude(blob.grads.read()) > _LARGEST for blob in node.top):
            raise _CloseCallError
        for index in range(len(node.layer.blobs)):  # A bias before BatchNorm gets a sum of 0.
            what = f"{node.layer.name, index}.diff"
            self.sums[what] = self.sums.get(what, 0) + np.linalg.norm(node.top[0].grads.read())
        if node.layer.type == "Eltwise":  # It picks its maxima anew, and a bottom may have changed.
            _judge(node.layer, [blob.values.read() for blob in node.bottom], exact_zeros=True)


def _judge(layer, xs, exact_zeros):
    size = max(map(magnitude, xs), default=1)
    ranked = np.sort(_rivals(layer, xs))
    best, second = ranked[..., -1], ranked[..., -2]
    safe = (best - second > TOLERANCE * size) | (exact_zeros & (best == 0) & (second == 0))
    if size > _LARGEST or not safe.all():
        raise _CloseCallError


def _rivals(layer, xs):
    """Along the last axis, the values of which the layer asks which is largest."""
    if layer.type in ("ReLU", "PReLU", "ELU", "AbsVal"):
        return np.stack(np.broadcast_arrays(xs[0], 0), -1)
    if layer.type == "Clip":
        return np.stack(
            [np.stack(np.broadcast_arrays(xs[0], n), -1) for n in (layer.low, layer.high)]
        )
    if layer.type == "Eltwise" and layer.operation == "MAX":
        return np.stack(xs, -1)
    if layer.type == "Pooling" and layer.method == "MAX":
        win, (down, across) = layer.window, layer.window.stride
        kernel = xs[0].shape[2:] if layer.is_global else win.kernel
        pads = [(0, 0), (0, 0), *((p, p + s) for p, s in zip(win.pad, win.stride, strict=True))]
        padded = np.pad(xs[0], pads, constant_values=np.nan)
        windows = sliding_window_view(padded, kernel, (2, 3))[:, :, ::down, ::across]
        windows = windows.reshape(*windows.shape[:4], -1)
        fill = -_LARGEST * (2 + np.arange(windows.shape[-1] + 1))
        windows = np.pad(windows, [(0, 0)] * 4 + [(0, 1)], constant_values=np.nan)
        return np.where(np.isnan(windows), fill, windows)
    return np.empty((0, 2))
