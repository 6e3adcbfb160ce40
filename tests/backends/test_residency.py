"""What passes between the host and the device, once a net is warm."""

from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.solver.rules import RULES
from tests import devices, strict_device
from tests.forks import box_cases, cases, test_faces, test_regions, test_text, test_video, test_yolo
from tests.parity.building import one_layer
from tests.parity.families import FAMILIES
from tests.parity.probes import draw
from tests.support import conv, data, dense, inputs, layer, make_net, make_solver, write_digits

SOURCES = {"Data", "DummyData", "HDF5Data", "ImageData", "MemoryData", "WindowData"}
SOURCES |= {"AnnotatedData", "DenseImageData", "ImageLabelmapData", "ImageSegData"}
# The table in docs/gpu.md.
UPLOADING = {*SOURCES, "BatchReindex", "DetectionOutput", "Filter", "ROIPooling", "STOCHASTIC"}
UPLOADING |= {"PSROIPooling", "ROIAlign"}
CHECKING = {"Embed", "Upsample"}
ON_THE_HOST = {"DetectionOutput", "HDF5Output", "Python", "Proposal", "BoxAnnotatorOHEM"}
ON_THE_HOST |= {"MultiBoxLoss", "DetectionEvaluate", "SegAccuracy", "LabelsequenceAccuracy"}
ON_THE_HOST |= {"CtcLoss", "WarpCTCLoss", "CTCGreedyDecoder"}


@pytest.fixture(autouse=True)
def on_the_stand_in():
    with backends.using(devices.stand_in()):
        yield


def filled(case):
    net = make_net(case["net"], case.get("phase", 0), stages=case.get("stages"))
    random, recipes = np.random.RandomState(0), case.get("values", {})
    for name in net.inputs:
        blob = net.blobs[name]
        blob.data[...] = draw(random, recipes.get(name, "normal"), blob.shape)
    return net


def nets():
    yield filled(one_layer("Swish", x=(2, 3)))
    yield filled(one_layer("Clip", "clip_param { min: 0 max: 1 }", x=(2, 3)))
    yield make_net(layer("Parameter", "", "y", "parameter_param { shape { dim: 3 } }"))
    steps = "continuation_indicator_param { time_step: 3 batch_size: 2 }"
    yield make_net(layer("ContinuationIndicator", "", "y", steps))
    for kind, block in (
        ("CenterLoss", "center_loss"),
        ("MarginInnerProduct", "margin_inner_product"),
    ):
        head = layer(kind, "x label", "y", f"{block}_param {{ num_output: 2 }} loss_weight: 1")
        yield make_net("force_backward: true " + inputs(x=(2, 3), label=(2,)) + head)
    for module in (cases, test_faces, test_regions, test_text, test_video, test_yolo):
        yield from (case.net() for case in module.CASES)
    yield from (case.net() for case in box_cases.RECORDED.values())
    for family in FAMILIES:
        with chdir(mkdtemp(dir=Path.cwd())):
            family.prepare()
            yield from (filled(case) for case in family.cases(4) if "solver" not in case)


def test_layers_keep_their_blobs_on_the_device():
    uploads, downloads = defaultdict(list), defaultdict(list)
    for net in nets():
        net.run_forward()
        net.run_backward()
        for node in net.nodes:
            if node.layer.type in SOURCES:  # It would only make its readers upload.
                continue
            with strict_device.watching() as traffic, np.errstate(all="ignore"):
                node.forward()
                node.backward()
            kind = "STOCHASTIC" if "STOCHASTIC" in str(node.layer.spec) else node.layer.type
            uploads[kind] += traffic.uploads
            downloads[kind] += traffic.downloads
    assert set(caffe.layer_type_list()) - set(uploads) <= {*SOURCES, *ON_THE_HOST}
    assert {kind for kind, sizes in uploads.items() if sizes} <= UPLOADING
    assert {kind for kind, sizes in downloads.items() if sizes} <= CHECKING | ON_THE_HOST
    assert {size for kind in CHECKING for size in downloads[kind]} == {1}


NET = (
    data()
    + conv("data", "a", 4)
    + layer("BatchNorm", "a", "a")
    + layer("Scale", "a", "a", "scale_param { bias_term: true }")
    + layer("ReLU", "a", "a")
    + layer("Pooling", "a", "b", "pooling_param { kernel_size: 2 }")
    + layer("Dropout", "b", "b")
    + dense("b", "c", 3)
    + layer("Accuracy", "c label", "accuracy each")
    + layer("SoftmaxWithLoss", "c label", "loss", "loss_param { ignore_label: 1 }")
)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("settings", "numbers_read"),
    [
        ("", 1),
        ('regularization_type: "L1" regularization_mode: PROXIMAL freeze_zeros: true', 1),
        ("group_decay: 0.01", 1),
        ("group_decay: 0.01 regularization_mode: PROXIMAL", 1),
        ("clip_gradients: 0.1", 2),
    ],
)
def test_a_step_sends_its_batch_and_reads_its_loss(rule, settings, numbers_read):
    write_digits()
    common = f'type: "{rule}" base_lr: 0.01 lr_policy: "fixed" weight_decay: 0.01'
    solver = make_solver(NET, f"{common} {settings}")
    solver.step(1)
    with strict_device.watching() as traffic:
        solver.step(1)
    assert traffic.uploads == [solver.net.blobs[name].count for name in ("data", "label")]
    assert traffic.downloads == [1] * numbers_read


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: x + np.ones(3),
        lambda xp, x: x + [1, 2, 3],  # noqa: RUF005
        lambda xp, x: np.asarray(x),
        lambda xp, x: x.max(initial=0),
        lambda xp, x: xp.add(x, 1, out=x, where=x > 0),
        lambda xp, x: x.__setitem__(xp.zeros(3, int), x),
    ],
)
def test_the_stand_in_refuses_what_cupy_does_not_offer(mistake):
    with pytest.raises((TypeError, ValueError), match=r"CuPy|host"):
        mistake(strict_device.xp, strict_device.xp.arange(3.0))
