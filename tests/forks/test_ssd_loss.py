"""MultiBoxLoss, against the fork's numbers and against its formula."""

import json

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.errors import NetError
from pycaffe_lite.schema.text import read_net, read_solver, write_prototxt
from tests.forks.recorded import assert_as_recorded, recorded, recorded_net
from tests.forks.scenes import write_scenes
from tests.support import assert_close, inputs, layer, make_net

BATCH, CLASSES = 2, 3
YUNET = "yufacedetectnet/yufacedetectnet-open-v1"
_CENTRES = (np.indices((4, 4)).reshape(2, -1, 1).T + 0.5) / 4
_HALVES = np.array([0.12, 0.21])[:, None, None]
PRIORS = np.concatenate([_CENTRES - _HALVES, _CENTRES + _HALVES], -1).reshape(-1, 4)
OBJECTS = [
    [0, 1, 0, 0.02, 0.05, 0.31, 0.28, 0],
    [0, 2, 0, 0.40, 0.43, 0.88, 0.81, 1],
    [1, 2, 0, 0.21, 0.47, 0.56, 0.95, 0],
    [1, 1, 0, 0.23, 0.44, 0.57, 0.86, 0],
]


def loss_net(settings, objects=OBJECTS, classes=CLASSES, others=""):
    sets = classes if "share_location: false" in settings else 1
    values = {
        "loc": np.sin(np.arange(BATCH * PRIORS.size * sets) * 1.7).reshape(BATCH, -1),
        "conf": 2 * np.cos(np.arange(BATCH * len(PRIORS) * classes) ** 2).reshape(BATCH, -1),
        "priors": np.stack([PRIORS, PRIORS * 0 + [0.1, 0.1, 0.2, 0.2]]).reshape(1, 2, -1),
        "label": np.array(objects)[None, None],
    }
    block = f"{others} multibox_loss_param {{ num_classes: {classes} {settings} }}"
    text = inputs(**{name: x.shape for name, x in values.items()})
    net = make_net(
        f"force_backward: true {text}{layer('MultiBoxLoss', ' '.join(values), 'loss', block)}"
    )
    for name, x in values.items():
        net.blobs[name].data[...] = x
    return net


def loss_of(net):
    return net.forward()["loss"].item()


def test_it_gives_what_the_fork_gave(fork_cases, backend):
    folders = [
        folder
        for folder in fork_cases.glob("multibox_loss_*")
        if "FORK BUG" not in json.loads((folder / "case.json").read_text())["about"]
    ]
    assert folders
    for folder in folders:
        assert_as_recorded(folder)


def test_logistic_targets_are_zeros_and_ones_in_their_own_image(fork_cases):
    """The fork's go astray in these two. A gradient is (σ(score) − target) / positives."""
    for number, ones_per_row in ((19, {0, 1}), (20, {1})):
        folder = fork_cases / f"multibox_loss_{number}"
        net = recorded_net(folder)
        for name, values in recorded(folder)["in"].items():
            net.blobs[name].data[...] = values
        net.forward()
        net.backward()
        assert_close(net.blobs["loc"].diff, recorded(folder)["diff"]["loc"], 1e-4)
        is_positive = net.blobs["loc"].diff.reshape(-1, 4).any(1)
        scores, slopes = (
            x.reshape(len(is_positive), -1)
            for x in (net.blobs["conf"].data, net.blobs["conf"].diff)
        )
        targets = (1 / (1 + np.exp(-scores)) - slopes * is_positive.sum()).round(3)
        assert set(targets[slopes.any(1)].flat) == {0, 1}
        assert set(targets[slopes.any(1)].sum(1)) == ones_per_row
        assert (targets[is_positive].sum(1) == 1).all()


FROM_THE_FORK = {
    "use_difficult_gt: false": 13.81852,
    "loc_weight: 0.3 loc_loss_type: L2 code_type: CORNER_SIZE": 13.07718,
    "overlap_threshold: 0.2 neg_overlap: 0.1 neg_pos_ratio: 0.7": 5.895804,
    "nms_param { nms_threshold: 0.1 top_k: 12 }": 11.24701,
    "nms_param { top_k: -1 } use_prior_for_nms: true mining_type: HARD_EXAMPLE": 22.4172,
    "mining_type: NONE share_location: false use_prior_for_matching: false": 14.72855,
    "mining_type: HARD_EXAMPLE sample_size: 9 ignore_cross_boundary_bbox: true": 12.60424,
    "bp_inside: true code_type: CENTER_SIZE overlap_threshold: 0.2": 11.31129,
}
"""The losses that weiliu89/caffe gave, at commit 4817bf8b."""


@pytest.mark.parametrize("settings", FROM_THE_FORK)
def test_other_settings_give_the_forks_loss_and_its_derivative(settings):
    with backends.using(Backend(np, np.float64)):
        net = loss_net(settings)
        assert loss_of(net) == pytest.approx(FROM_THE_FORK[settings], rel=1e-5)
        net.backward()
        for blob in net.blobs["loc"], net.blobs["conf"]:
            step = 1e-7 * np.random.RandomState(0).standard_normal(blob.shape)
            analytic, before = (blob.diff * step).sum(), loss_of(net)
            blob.data[...] += step
            assert loss_of(net) - before == pytest.approx(analytic, rel=1e-4)


def test_agnostic_labels_are_all_one():
    ones = [[row[0], 1, *row[2:]] for row in OBJECTS]
    agnostic = loss_net("map_object_to_agnostic: true", classes=2)
    assert loss_of(agnostic) == loss_of(loss_net("", ones, classes=2))


def test_priors_that_touch_an_ignored_difficult_box_get_no_gradient():
    net = loss_net("ignore_difficult_gt: true neg_pos_ratio: 99")
    net.forward()
    net.backward()
    x1, y1, x2, y2 = OBJECTS[1][3:7]
    touches = (PRIORS[:, :2] < [x2, y2]).all(1) & (PRIORS[:, 2:] > [x1, y1]).all(1)
    assert (net.blobs["conf"].diff[0].reshape(-1, CLASSES).any(1) == ~touches).all()


def test_a_stopped_half_is_left_out_of_the_loss():
    stopped = "propagate_down: [false, true, false, false]"
    assert loss_of(loss_net("", others=stopped)) == loss_of(loss_net("loc_weight: 0"))


def test_scores_that_are_not_numbers_make_the_loss_so():
    net = loss_net("")
    net.blobs["conf"].data[...] = np.nan
    assert np.isnan(loss_of(net))


@pytest.mark.parametrize(
    ("settings", "row", "message"),
    [
        ("", [0, 0], "background's label"),
        ("", [0, 3], "label 3, but num_classes is 3"),
        ("", [2, 1], "image 2, but the batch has 2"),
        ("share_location: false", [0, 1], "needs mining_type: NONE"),
        ("do_neg_mining: false", [0, 1], "contradicts mining_type"),
        ("background_label_id: 3", [0, 1], "below num_classes"),
    ],
)
def test_mistakes_are_named(settings, row, message):
    with pytest.raises(NetError, match=message):
        loss_net(settings, [row + OBJECTS[0][2:]]).forward()


@pytest.mark.parametrize(
    ("net", "solver"),
    [
        ("mobilenet_ssd/train", "mobilenet_ssd/solver_train"),
        (f"{YUNET}.train", f"{YUNET}.solver"),
    ],
)
def test_published_training_files_lower_their_loss(net, solver, zoo):
    assert not caffe.check(zoo / f"{net}.prototxt").problems
    write_scenes(encoding="jpg")
    spec, settings = read_net(zoo / f"{net}.prototxt"), read_solver(zoo / f"{solver}.prototxt")
    reading, size = spec.layer[0].data_param, spec.layer[0].transform_param.resize_param
    reading.source, reading.batch_size, size.height, size.width = "scenes", 4, 64, 64
    write_prototxt("net.prototxt", spec)
    settings.train_net, settings.snapshot_prefix, settings.random_seed = "net.prototxt", "s", 1
    del settings.test_net[:], settings.test_iter[:]
    solver, losses = caffe.Solver(settings), []
    for _ in range(30):
        solver.step(1)
        losses.append(solver.net.blobs["mbox_loss"].data.item())
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:3])
