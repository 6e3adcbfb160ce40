"""The rates that forks add, against their formulas."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.support import dense, inputs, layer, make_solver

NET = inputs(x=(1, 1), y=(1, 1)) + dense("x", "a", 1, "param { lr_mult: 0 } param { lr_mult: 0 }")
NET += layer("Reduction", "y", "loss", "loss_weight: 1")
HALF_ROOT = 0.5**0.5


def rates(solver, losses):
    """What each iteration logs. Its loss is the one given."""
    seen = []
    solver.listeners = [lambda event: hasattr(event, "rate") and seen.append(event.rate)]
    for loss in losses:
        solver.net.blobs["y"].data[...] = loss
        solver.step(1)
    return seen


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('"fixed" warmup_iter: 4 warmup_start_lr: 0.2', [0.2, 0.4, 0.6, 0.8, 1, 1]),
        ('"exp" gamma: 0.5 rampup_interval: 2 rampup_lr: 0.2', [0.2, 0.4, 0.25, 0.125]),
        ('"exp" gamma: 0.5 min_lr: 0.2', [1, 0.5, 0.25, 0.2, 0.2]),
        ('"poly" power: 2 max_iter: 2 min_lr: 0.2', [1, 0.4, 0.2]),
        ('"stepdecr" gamma: 0.4 stepsize: 2', [1, 1, 0.6, 0.6, 0.2, 0.2, 0]),
        ('"multifixed" stagelr: [3, 5] stageiter: [1, 2]', [3, 3, 5, 5]),
        ('"cosine" max_iter: 4', [1, (1 + HALF_ROOT) / 2, 0.5, (1 - HALF_ROOT) / 2, 0, 0]),
        ('"cosine" max_iter: 4 warmup_iter: 2 min_lr: 0.2', [0.2, 0.5, 1, 0.6, 0.2]),
    ],
)
def test_rates(settings, expected):
    solver = make_solver(NET, f"display: 1 base_lr: 1 lr_policy: {settings}")
    assert rates(solver, [0] * len(expected)) == pytest.approx(expected, abs=1e-6)


PLATEAU = 'display: 1 base_lr: 1 lr_policy: "plateau" gamma: 0.5 plateau_winsize: [2, 3]'


def test_the_rate_drops_on_a_plateau():
    losses = [5, 4, 4, 3, 6, 6, 6, 2, 6, 6, 6, 6, 6, 6, 6]
    assert rates(make_solver(NET, PLATEAU), losses) == [1] * 5 + [0.5] * 5 + [0.25] * 5


@pytest.mark.parametrize("kind", ["BINARYPROTO", "HDF5"])
@pytest.mark.parametrize("stop", [2, 4, 7])
def test_a_plateau_run_resumes_exactly(kind, stop):
    losses = np.array([9, 5, 1, 7, 2, 9, 1, 1, 9, 9, 9, 9])
    # The means of three set records at iterations 0, 1, 2, 3 and 4, and never again.
    expected = [1] * 6 + [0.5] * 3 + [0.25] * 3
    settings = f'{PLATEAU} average_loss: 3 snapshot_prefix: "s" snapshot_format: {kind}'
    first, second = make_solver(NET, settings), make_solver(NET, settings)
    found = rates(first, losses[:stop])
    second.restore(first.snapshot()[1])
    assert found + rates(second, losses[stop:]) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('"multifixed" stagelr: 1', "a stagelr for each stageiter"),
        ('"cosine"', "needs a max_iter"),
        ('"fixed" warmup_iter: 1 rampup_interval: 1', "not both"),
        ('"fixed" min_lr: -1', "min_lr must not be negative"),
    ],
)
def test_bad_schedules(settings, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_solver(NET, f"lr_policy: {settings}")
