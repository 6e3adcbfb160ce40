"""Wen's group penalties on rows, columns and tiles, against their formulas."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.support import assert_close, conv, inputs, layer, make_net, make_solver

# For weights of 6 rows in two groups, and 8 columns: the group of each weight.
ROWS, COLUMNS = np.indices((6, 8))
PENALTIES = {
    ("breadth_decay", "breadth_decay_mult: 2"): ROWS,
    ("kernel_shape_decay", "kernel_shape_decay_mult: 2"): ROWS // 3 * 8 + COLUMNS,
    ("block_group_decay", "block_group_lasso { xdimen: 4 ydimen: 2 block_decay_mult: 2 }"): (
        ROWS // 2 * 2 + COLUMNS // 4
    ),
}


def net_with(settings, weight=0):
    text = inputs(x=(1, 4, 2, 2)) + conv("x", "a", 6, "kernel_size: 2 group: 2", settings)
    return text + layer("Reduction", "a", "loss", f"loss_weight: {weight}")


def one_step(field, param, mode, decay):
    settings = f'base_lr: 0.1 lr_policy: "fixed" {field}: {decay} regularization_mode: {mode}'
    solver = make_solver(net_with(f"param {{ {param} }}"), settings)
    w = np.random.RandomState(0).standard_normal((6, 8))
    solver.net.params["a"][0].data.flat = w
    solver.step(1)
    sizes = np.sqrt(np.bincount(PENALTIES[field, param].ravel(), w.ravel() ** 2))
    return w, sizes[PENALTIES[field, param]], solver.net.params["a"][0].data.reshape(6, 8)


@pytest.mark.parametrize(("field", "param"), PENALTIES)
def test_the_slope(field, param, backend):
    w, sizes, found = one_step(field, param, "SUBGRADIENT", 1.5)
    assert_close(found, w - 0.1 * 3 * w / sizes, 1e-6)


@pytest.mark.parametrize(("field", "param"), PENALTIES)
def test_the_proximal_mode_reaches_zeros(field, param, backend):
    w, sizes, found = one_step(field, param, "PROXIMAL", 14)
    assert_close(found, w * np.maximum(0, 1 - 2.8 / sizes), 1e-5)
    assert 0 < np.count_nonzero(found) == np.count_nonzero(sizes > 2.8) < found.size


def test_tiny_weights_snap_to_zero():
    solver = make_solver(net_with(""), 'base_lr: 0.1 lr_policy: "fixed" breadth_decay: 1')
    solver.net.params["a"][0].data.flat[:2] = 9e-5, 2e-4
    solver.step(1)
    assert solver.net.params["a"][0].data.flat[:2] == pytest.approx([0, 2e-4], abs=1e-9)


@pytest.mark.parametrize("mode", ["CONNECTED", "DISCONNECTED_ELTWISE", "DISCONNECTED_GRPWISE"])
def test_disconnected_weights_stay_zero(mode):
    in_groups = (ROWS == 1) | ((COLUMNS == 2) & (ROWS > 2))
    is_small = in_groups | ((ROWS == 0) & (COLUMNS == 5))
    start = make_net(net_with(""))
    start.params["a"][0].data.flat = np.where(is_small, 5e-5, 1)
    start.save("start")
    settings = 'base_lr: 0.1 momentum: 0.9 lr_policy: "fixed" weights: "start"'
    solver = make_solver(net_with(f"connectivity_mode: {mode}", weight=1), settings)
    solver.net.blobs["x"].data[...] = 1
    solver.step(2)
    expected = {"DISCONNECTED_ELTWISE": is_small, "DISCONNECTED_GRPWISE": in_groups}.get(
        mode, False
    )
    assert ((solver.net.params["a"][0].data.reshape(6, 8) == 0) == expected).all()


def test_tiles_that_do_not_fit():
    text = net_with("param { block_group_lasso { xdimen: 3 } }")
    with pytest.raises(caffe.CaffeError, match="blocks of 1 x 3 do not tile its 6 x 8"):
        make_solver(text, 'lr_policy: "fixed" block_group_decay: 1')
