"""Proposal, and the stand-ins for published Python layers, against what the originals gave."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.checking import check
from pycaffe_lite.export import export_onnx
from pycaffe_lite.export.verify import open_session
from tests.support import assert_close, inputs, layer, make_net, write

RPN, SSH, CTPN = "rpn.proposal_layer", "SSH.layers.proposal_layer", "layers.text_proposal_layer"
STRIDE = "'feat_stride': 16"


def python(module=RPN, param_str=STRIDE, more=""):
    names = f'module: "{module}" layer: "ProposalLayer" param_str: "{param_str}"'
    return layer("Python", "scores offsets info", "rois p", f"python_param {{ {names} }} {more}")


def proposal(settings):
    return layer("Proposal", "scores offsets info", "rois p", f"proposal_param {{ {settings} }}")


def bottoms(anchors, each=4):
    """No two scores are equal."""
    random = np.random.RandomState(0)
    scores = random.permutation(2 * anchors * 20 * 30).reshape(1, -1, 20, 30) / (anchors * 1200)
    offsets = random.normal(0, 0.5, (1, each * anchors, 20, 30))
    feed = {"scores": scores, "offsets": offsets, "info": [[310, 470, 1.6, 0.7]]}
    return {name: np.float32(values) for name, values in feed.items()}


def net_for(feed, text, phase=caffe.TEST, **options):
    return make_net(inputs(**{name: x.shape for name, x in feed.items()}) + text, phase, **options)


@dataclass
class Original:
    source: str
    text: str
    feed: dict
    count: int
    means: list
    """Over the rows: the four corners, and the score."""
    phase: int = caffe.TEST
    fork: str | None = None

    def __str__(self):
        return self.source

    def net(self):
        return net_for(self.feed, self.text, self.phase, fork=self.fork)

    def assert_gives(self, rois, scores):
        assert len(rois) == len(scores) == self.count
        assert not rois[:, :-4].any()
        means = np.column_stack([rois[:, -4:], scores]).mean(0, dtype=float)
        np.testing.assert_allclose(means, self.means, 0, 2e-5)


FASTER = python(RPN, STRIDE + r" \n'scales': !!python/tuple [1, 8, 16, 32]"), bottoms(12)
FACES = python(SSH, "{'feat_stride': 16,'scales': [1,2], 'ratios':[1,]}"), bottoms(2)
OWN = "ratio: [0.5, 2.5] base_size: 11 pre_nms_topn: 1000 post_nms_topn: 200 nms_thresh: 0.6"
ORIGINALS = [
    Original(
        "rbgirshick/py-faster-rcnn 781a917",
        *FASTER,
        300,
        [154.76268, 91.90735, 310.73828, 221.3732, 0.94384],
    ),
    Original(
        "rbgirshick/py-faster-rcnn 781a917",
        *FASTER,
        1126,
        [168.09671, 97.90288, 305.5426, 214.187, 0.61426],
        caffe.TRAIN,
    ),
    Original(
        "sanghoon/pva-faster-rcnn b0dc7d2",
        python(RPN, f"{{{STRIDE}, 'num_classes': 21, 'ratios': [0.333, 2.65], 'scales': [2, 9]}}"),
        bottoms(4),
        300,
        [172.38418, 107.65235, 296.59315, 207.1651, 0.87969],
    ),
    Original(
        "mahyarnajibi/SSH 9389c2b",
        *FACES,
        1000,
        [228.30382, 145.46884, 254.87183, 171.0148, 0.58835],
    ),
    Original(
        "mahyarnajibi/SSH 9389c2b",
        *FACES,
        300,
        [228.2497, 140.75092, 255.12462, 167.59409, 0.85262],
        caffe.TRAIN,
    ),
    Original(
        "tianzhi0549/CTPN f77ec9e",
        python(CTPN),
        bottoms(10, each=2),
        6000,
        [232.0, 123.25119, 246.66667, 195.04656, 0.49842],
    ),
    Original(
        "sanghoon/caffe 6068dd0",
        proposal(f"{OWN} scale: [2, 9]"),
        bottoms(4),
        200,
        [195.14781, 111.74007, 277.30614, 192.38616, 0.93211],
    ),
    Original(
        "happynear/caffe-windows 967eedf",
        proposal(f"{OWN} scale: [30, 100]"),
        bottoms(4),
        200,
        [196.54701, 116.51535, 273.99944, 195.80004, 0.94018],
        fork="happynear",
    ),
]


@pytest.mark.parametrize("original", ORIGINALS, ids=str)
def test_as_the_original(original, backend):
    results = original.net().forward(**original.feed)
    original.assert_gives(results["rois"], results["p"])


@pytest.mark.parametrize("original", [x for x in ORIGINALS if x.phase == caffe.TEST], ids=str)
@pytest.mark.parametrize("dynamic", [True, False])
def test_export_as_the_original(original, dynamic):
    export_onnx(original.net(), "net.onnx", dynamic=dynamic)
    original.assert_gives(*open_session("net.onnx").run(["rois", "p"], original.feed))


def test_of_equal_scores_the_first_anchor_wins():
    feed = bottoms(1) | {"info": np.float32([[320, 480, 1]])}
    feed["scores"][...], feed["offsets"][...] = 1, 0
    net = net_for(feed, proposal("ratio: 1 scale: 1 post_nms_topn: 2"))
    export_onnx(net, "net.onnx")
    for rois in net.forward(**feed)["rois"], *open_session("net.onnx").run(["rois"], feed):
        assert_close(rois, [[0, 0, 0, 16, 16], [0, 16, 0, 32, 16]], 0)


def test_proposal_param_overrides_what_the_projects_configuration_gave():
    feed = bottoms(9)
    usual = net_for(feed, python()).forward(**feed)
    fewer = net_for(feed, python(more="proposal_param { post_nms_topn: 7 }")).forward(**feed)
    assert_close(fewer["rois"], usual["rois"][:7], 0)


def test_check_knows_the_shapes_and_says_what_stands_in():
    net_for(bottoms(9), python())
    report = check("net.prototxt")
    assert not report.problems
    assert report.nets[-1].layers[-1].tops == {"rois": (300, 5), "p": (300, 1)}
    assert any(f"{RPN}.ProposalLayer, which is not installed" in x.message for x in report.notes)


@pytest.fixture
def installed(monkeypatch, tmp_path):
    """A module of the original's name, whose layer proposes nothing but sevens."""
    write("lib/rpn/__init__.py", "")
    write(
        "lib/rpn/proposal_layer.py",
        "import caffe\n"
        "class ProposalLayer(caffe.Layer):\n"
        "    def reshape(self, bottom, top):\n"
        "        top[0].reshape(1, 5), top[1].reshape(1, 1)\n"
        "    def forward(self, bottom, top):\n"
        "        top[0].data[...] = 7\n",
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    yield
    for module in ("rpn", RPN):
        sys.modules.pop(module, None)


def test_a_module_that_is_installed_runs_itself(installed):
    text = inputs(scores=(1,), offsets=(1,), info=(1,)) + python()
    assert not check(write("net.prototxt", text)).problems
    assert "rpn" not in sys.modules
    assert_close(make_net(text).forward()["rois"], [[7] * 5], 0)


def test_an_export_uses_the_stand_in_even_so(installed):
    original = ORIGINALS[0]
    export_onnx(original.net(), "net.onnx")
    original.assert_gives(*open_session("net.onnx").run(["rois", "p"], original.feed))


def test_another_package_of_that_name_is_not_the_module(monkeypatch, tmp_path):
    write("lib/layers/__init__.py", "raise ImportError")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert net_for(bottoms(10, each=2), python(CTPN)).blobs["rois"].shape == (6000, 4)


@pytest.mark.parametrize(
    ("text", "shapes", "message"),
    [
        (proposal("ratio: 1"), {}, "one ratio and one scale"),
        (proposal("ratio: -1 scale: 1"), {}, "all above 0"),
        (proposal("ratio: 1 scale: 1 post_nms_topn: 0"), {}, "post_nms_topn must be above 0"),
        (proposal("ratio: 1 scale: 1"), {}, "need 2 maps of scores and 4 of offsets"),
        (python(), {"scores": (2, 18, 4, 4), "offsets": (2, 36, 4, 4)}, "one image"),
        (python(), {"info": (2, 3)}, r"one \(height, width, scale\)"),
        (python(), {"info": ()}, r"one \(height, width, scale\)"),
        (python(RPN, ""), {}, "feat_stride as a whole number"),
        (python(RPN, "feat_stride: 8.5"), {}, "feat_stride as a whole number"),
        (python(RPN, "feat_stride: 16, levels: 3"), {}, "'levels', which the published layer"),
        (python(RPN, "feat_stride: 16, scales: big"), {}, "not 'scales: big'"),
    ],
)
def test_refusals(text, shapes, message):
    shapes = {"scores": (1, 18, 4, 4), "offsets": (1, 36, 4, 4), "info": (1, 3)} | shapes
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(inputs(**shapes) + text)
