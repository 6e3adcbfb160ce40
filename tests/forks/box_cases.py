"""One-layer nets of SSD's relatives and YOLO. box_cases.npz has the tops that these programs gave:

faceboxes            sfzhang15/FaceBoxes        b52cc92f9362d3adc08d54666aeb9ebb62fdb7da
textboxes            MhLiao/TextBoxes           fd4d7a96dce686938a8485ea5c2e895df592610a
textboxespp          MhLiao/TextBoxes_plusplus  39d4898de1504c53a2ed3d67966a57b3595836d0
refinedet            sfzhang15/RefineDet        52b6fe23dc1a160fe710b7734576dca509bf4fae
yolo                 eric612/MobileNet-YOLO     69b4441cb3ec8d553fbdef788ad033e246f901bd
openvino             OpenVINO 2026.5.1, on the CPU in float32
"""

from pathlib import Path

import numpy as np

from pycaffe_lite.checking import check
from pycaffe_lite.export import export_onnx
from tests.forks import formulas
from tests.forks.cases import Case
from tests.forks.runtimes import results_of
from tests.support import assert_close

RECORDED = {}
"""Cases by the names of their arrays, which start with the fork's."""


def add(name, kind, settings, bottoms):
    def top(*bottoms):
        with np.load(Path(__file__).with_suffix(".npz")) as tops:
            return tops[name]

    RECORDED[name] = Case(kind, settings, top, bottoms)


def assert_in_net(case):
    net = case.net(channels_last=True)
    assert_close(net.forward()["y"], case.expected(net), 1e-5)
    assert not check("net.prototxt").problems


def assert_in_onnx(case, **options):
    net = case.net()
    export_onnx(net, "net.onnx", **options)
    feed = {name: net.blobs[name].data for name in case.bottoms}
    for runtime, found in results_of(net, feed).items():
        assert_close(found["y"], case.expected(net), 1e-5, runtime)


def priors(name, settings, kind="PriorBox"):
    fork = f'fork: "{name.split()[0]}" prior_box_param {{ {settings} }}'
    add(name, kind, fork, {"x": (1, 1, 2, 3), "image": (1, 3, 70, 100)})


VARIANCES = "variance: [0.1, 0.15, 0.2, 0.25]"
priors("faceboxes dense", f"min_size: [32, 64, 128] step: 32 {VARIANCES}")
priors("faceboxes plain", "min_size: 40.7 max_size: 60.9 aspect_ratio: 2 clip: true")
priors("textboxes clipped", f"min_size: 30.5 max_size: 50.5 aspect_ratio: [2, 5] {VARIANCES}")
priors("textboxes unclipped", "min_size: 30.5 aspect_ratio: 7 flip: false clip: false")
priors(
    "textboxespp denser",
    "min_size: [20.5, 30] max_size: [25.5, 45] aspect_ratio: 3 step: 30 offset: 0.25 "
    "denser_prior_boxes: true",
)
SIZES = "width: [9.4, 80.5] height: [15, 39.6]"
priors("openvino clustered", f"{SIZES} step: 16 offset: 0.25 {VARIANCES}", "PriorBoxClustered")
priors("openvino clustered clipped", f"{SIZES} clip: true variance: 0.3", "PriorBoxClustered")
priors("openvino dense", "fixed_size: [33.5, 16] density: [3, 1] aspect_ratio: 2 offset: 0.2")
priors(
    "openvino ratios",
    "fixed_size: 41 density: 2 fixed_ratio: [1, 3] aspect_ratio: 2 flip: false step: 60 offset: 0",
)

PRIORS = formulas.priors((3, 4), (40, 50), (13, 13), [(14, 15), (27, 22)], [0.1, 0.15, 0.2, 0.25])
COUNT = 24


def detection(name, settings, offsets, most=14, **more):
    scores = np.random.RandomState(1).random_sample((2, 3 * COUNT))
    settings = (
        f'fork: "{name.split()[0]}" detection_output_param {{ num_classes: 3 keep_top_k: {most} '
        f"confidence_threshold: 0.25 nms_param {{ nms_threshold: 0.3 top_k: 15 }} {settings} }}"
    )
    bottoms = {"offsets": (2, offsets * COUNT), "scores": scores, "priors": PRIORS}
    add(name, "DetectionOutput", settings, bottoms | more)


CENTRED = "code_type: CENTER_SIZE"
OBJECTNESS = np.random.RandomState(2).random_sample((2, 2 * COUNT))
FIRST_STAGE = {"objectness": OBJECTNESS, "first": (2, 4 * COUNT)}
REGIONS = np.insert(PRIORS[0, 0].reshape(-1, 4) * [50, 40, 50, 40], 0, 0, 1).reshape(1, 1, -1)
IN_PIXELS = "normalized: false input_width: 50 input_height: 40 variance_encoded_in_target: true"
detection("textboxes boxes", CENTRED, 4)
detection("textboxespp polygons", CENTRED, 12)
detection("textboxespp own polygons", f"{CENTRED} share_location: false", 36)
detection("textboxespp rectangles", f"{CENTRED} use_polygon: false", 9)
detection("refinedet both", f"{CENTRED} objectness_score: 0.4", 4, **FIRST_STAGE)
detection("refinedet corners", "code_type: CORNER_SIZE background_label_id: 1", 4, **FIRST_STAGE)
detection(
    "refinedet scores",
    f"{CENTRED} objectness_score: 0.6 share_location: false background_label_id: 2",
    12,
    most=-1,  # Among equal scores, the fork's keep_top_k picks at will.
    objectness=OBJECTNESS,
)
detection("openvino regions", f"{CENTRED} {IN_PIXELS} share_location: false", 12, priors=REGIONS)
detection(
    "openvino own regions", f"{CENTRED} {IN_PIXELS}", 4, priors=np.vstack([REGIONS, REGIONS * 0.8])
)

V2 = "num_classes: 3 num_box: 2 confidence_threshold: 0.25 biases: [1.1, 1.2, 2.4, 1.9]"
V3 = (
    "num_classes: 3 num_box: 2 confidence_threshold: 0.4 nms_threshold: 0.3 mask: [1, 2, 0, 1] "
    "biases: [10, 14, 23, 27, 57, 38] anchors_scale: [32, 16]"
)
add(
    "yolo v2",
    "YoloDetectionOutput",
    f"yolo_detection_output_param {{ {V2} side: 7 nms_threshold: 0.2 }}",
    {"coarse": (1, 16, 2, 2), "fine": (1, 16, 4, 4)},
)
add(
    "yolo v3",
    "Yolov3DetectionOutput",
    f"yolov3_detection_output_param {{ {V3} }}",
    {"coarse": (1, 16, 2, 3), "fine": (1, 16, 4, 6)},
)
add("yolo leaky", "ReLU6", "relu6_param { negative_slope: 0.1 }", {"x": np.arange(-3.0, 9)[None]})
add("yolo reorg", "Reorg", "reorg_param { stride: 2 }", {"x": (1, 4, 2, 6)})
