"""One-layer nets, each with the formula of its top."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import sqrt

import numpy as np
from google.protobuf import text_format

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from tests.forks import formulas as f
from tests.support import inputs, layer, make_net

X = (2, 6, 5, 7)


@dataclass
class Case:
    kind: str
    settings: str
    formula: Callable
    """From the bottoms and then the blobs."""
    bottoms: dict = field(default_factory=lambda: {"x": X})
    """Shapes, or arrays for those that cannot be random."""
    phase: int = caffe.TEST

    def __str__(self):
        return self.kind

    @property
    def given(self):
        return {name: a for name, a in self.bottoms.items() if isinstance(a, np.ndarray)}

    def net(self, channels_last=False):
        """With random values. A 1 by 1 Pooling can put the bottoms in the kernels' own order."""
        shapes = {name: getattr(shape, "shape", shape) for name, shape in self.bottoms.items()}
        moved = [name for name, shape in shapes.items() if channels_last and len(shape) == 4]
        text = "force_backward: true " + inputs(**shapes)
        for name in moved:
            text += layer("Pooling", name, f"{name}_moved", "pooling_param { kernel_size: 1 }")
        bottoms = " ".join(name + "_moved" * (name in moved) for name in shapes)
        net = make_net(text + layer(self.kind, bottoms, "y", self.settings, "it"), self.phase)
        random = np.random.RandomState(0)
        for name, shape in shapes.items():
            net.blobs[name].data[...] = self.given.get(name, random.standard_normal(shape))
        for blob in net.params.get("it", ()):
            blob.data[...] = random.uniform(0.5, 2, blob.shape)
        return net

    def expected(self, net):
        blobs = [*(net.blobs[name] for name in self.bottoms), *net.params.get("it", ())]
        return self.formula(*(blob.data.astype(float) for blob in blobs))


def normalize(settings, axes, eps=1e-10, shape=X):
    def formula(x, scale):
        scale = scale.reshape(-1, *[1] * (x.ndim - 2))
        return scale * x / np.sqrt((x**2).sum(axes, keepdims=True) + eps)

    return Case("Normalize", f"norm_param {{ {settings} }}", formula, {"x": shape})


def interp(settings, height, width, crop=slice(None)):
    def formula(x):
        return f.bilinear(x[:, :, crop, crop], height, width)

    return Case("Interp", f"interp_param {{ {settings} }}", formula)


def unpool(settings, height, width):
    mask = np.random.RandomState(0).randint(0, height * width, X)
    return Case(
        "Upsample",
        f"upsample_param {{ {settings} }}",
        lambda x, mask: f.unpool(x, mask, height, width),
        {"x": X, "mask": mask},
    )


def roi_pooling(down, across, scale, shape):
    random = np.random.RandomState(down)
    corners = random.randint(-4, 16, (shape[0], 4)) / 2 / scale  # With halves, to be rounded.
    regions = np.column_stack([random.randint(0, 2, shape[0]), corners])
    return Case(
        "ROIPooling",
        f"roi_pooling_param {{ pooled_h: {down} pooled_w: {across} spatial_scale: {scale} }}",
        lambda x, regions: f.roi_pool(x, regions, down, across, scale),
        {"x": X, "regions": regions.reshape(shape)},
    )


def prior_box(settings, *formula):
    return Case(
        "PriorBox",
        f"prior_box_param {{ {settings} }}",
        lambda x, image: f.priors(X[2:], *formula),
        {"x": X, "image": (2, 3, 40, 63)},
    )


def detection(settings, score_levels=10**6):
    p = text_format.Parse(settings, pb.DetectionOutputParameter())
    priors = f.priors((4, 5), (40, 50), (10, 10), [(14, 15), (27, 22)], [0.1, 0.15, 0.2, 0.25])
    scores = np.random.RandomState(0).randint(0, score_levels, (3, 40 * p.num_classes))
    return Case(
        "DetectionOutput",
        f"detection_output_param {{ {settings} }}",
        lambda *bottoms: f.detect(*bottoms, p),
        {
            "offsets": (3, 160 if p.share_location else 160 * p.num_classes),
            "scores": scores / score_levels,
            "priors": priors,
        },
    )


def smooth_l1(sigma, bottoms):
    return Case(
        "SmoothL1Loss",
        f"smooth_l1_loss_param {{ sigma: {sigma} }}",
        lambda *arrays: f.smooth_l1(*arrays, sigma=sigma),
        {"a": X, "b": X}
        | {f"w{i}": np.random.RandomState(i).uniform(0, 2, X) for i in range(bottoms - 2)},
    )


def max_pool_down(x):
    return x[:, :, :4, :6].reshape(2, 6, 2, 2, 3, 2).max((3, 5))


SSD = "code_type: CENTER_SIZE confidence_threshold: 0.25 nms_param { nms_threshold: 0.4 top_k: 20 }"
CASES = [
    Case("Permute", "permute_param { order: [0, 2, 3, 1] }", lambda x: x.transpose(0, 2, 3, 1)),
    Case("Permute", "permute_param { order: 2 }", lambda x: x.transpose(2, 0, 1, 3)),
    Case("Permute", "", lambda x: x),
    Case(
        "ShuffleChannel", "shuffle_channel_param { group: 2 }", lambda x: x[:, [0, 3, 1, 4, 2, 5]]
    ),
    Case(
        "CropCenter",
        "crop_center_param { crop_size: [0, 1, 2, 1] }",
        lambda x: x[:, 1:5, 2:3, 1:6],
    ),
    Case("Axpy", "", lambda a, x, z: a * x + z, {"a": (2, 6, 1, 1), "x": X, "z": X}),
    Case("Axpy", "", lambda a, x, z: a[..., None, None] * x + z, {"a": (2, 6), "x": X, "z": X}),
    Case(
        "DepthwiseConvolution",
        "convolution_param { num_output: 6 group: 6 kernel_size: 3 }",
        f.depthwise,
    ),
    Case("ConvolutionDepthwise", "convolution_param { kernel_size: [2, 3] }", f.depthwise),
    normalize("", (1, 2, 3)),
    normalize("across_spatial: false channel_shared: false eps: 0.5", 1, 0.5),
    normalize("channel_shared: false", 1, shape=(3, 4)),
    interp("zoom_factor: 3", 13, 19),
    interp("shrink_factor: 2", 3, 4),
    interp("shrink_factor: 3 zoom_factor: 2", 3, 5),
    interp("height: 1 width: 11", 1, 11),
    interp("zoom_factor: 2 pad_beg: -1 pad_end: -2", 3, 7, slice(1, -2)),
    Case("Interp", "", lambda x, _: f.bilinear(x, 8, 3), {"x": X, "model": (2, 1, 8, 3)}),
    Case(
        "Interp",
        "interp_param { height: 3 width: 4 }",
        lambda x: np.tile(x, (3, 4)),
        {"x": (2, 3, 1, 1)},
    ),
    Case("Upsample", "upsample_param { scale: 3 }", lambda x: np.kron(x, np.ones((3, 3)))),
    Case("Upsample", "upsample_param { scale_h: 1 scale_w: 2 }", lambda x: x.repeat(2, 3)),
    unpool("", 10, 14),
    unpool("scale: 2 pad_out_h: true", 9, 14),
    unpool("scale: 2 upsample_h: 11 upsample_w: 13", 11, 13),
    roi_pooling(2, 4, 0.5, (9, 5)),
    roi_pooling(4, 1, 1, (2, 5, 1, 1)),
    Case("BN", "bn_param { scale_filler { } }", lambda x, s, b: f.batch_norm(x, s, b, 1e-9)),
    Case("BN", "bn_param { bn_mode: INFERENCE }", lambda x, s, b: x * s + b),
    Case("BN", "bn_param { eps: 0.5 }", lambda x, s, b, m, v: f.batch_norm(x, s, b, 0.5, m, v)),
    Case(
        "BN",
        "bn_param { frozen: true }",
        lambda x, s, b, m, v: f.batch_norm(x, s, b, 1e-5, m, v),
        phase=caffe.TRAIN,
    ),
    Case(
        "BN", "param { } " * 4, lambda x, s, b, *_: f.batch_norm(x, s, b, 1e-5), phase=caffe.TRAIN
    ),
    Case(
        "BatchNorm",
        "batch_norm_param { scale_bias: true eps: 0.5 }",
        lambda x, m, v, _, s, b: f.batch_norm(x, s, b, 0.5, m, v),
    ),
    Case(
        "BatchNorm",
        "batch_norm_param { bias_filler { } }",
        lambda x, m, v, _, s, b: f.batch_norm(x, s, b, 1e-5),
        phase=caffe.TRAIN,
    ),
    Case("Pooling", "pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }", max_pool_down),
    Case("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", lambda x: 0.75 * x),
    smooth_l1(1, 2),
    smooth_l1(1, 3),
    smooth_l1(3, 4),
    prior_box("min_size: 10.5", (40, 63), (8, 9), [(10, 10)], [0.1]),
    prior_box(
        "min_size: [4, 9] max_size: [16, 25] aspect_ratio: [2, 1, 0.5] variance: [1, 2, 3, 4]",
        (40, 63),
        (8, 9),
        [
            size
            for low, high in ((4, 16), (9, 25))
            for size in ((low, low), (sqrt(low * high),) * 2, f.oblong(low, 2), f.oblong(low, 0.5))
        ],
        [1, 2, 3, 4],
    ),
    prior_box(
        "min_size: 20 aspect_ratio: 3 flip: false clip: true variance: 0.3 offset: 0.25 "
        "img_h: 30 img_w: 50 step_h: 6 step_w: 7",
        *((30, 50), (6, 7), [(20, 20), f.oblong(20, 3)], [0.3], 0.25, (0, 1)),
    ),
    detection(f"num_classes: 4 {SSD} keep_top_k: 15"),
    detection(f"num_classes: 4 {SSD} keep_top_k: 15", score_levels=4),
    detection(f"num_classes: 3 {SSD} share_location: false background_label_id: 1 clip: true"),
    detection("num_classes: 1 background_label_id: -1 keep_top_k: 1000"),
    detection("num_classes: 2 code_type: CORNER_SIZE variance_encoded_in_target: true"),
    detection("num_classes: 3 code_type: CENTER_SIZE nms_param { nms_threshold: 0.7 eta: 0.8 }"),
    detection("num_classes: 2 confidence_threshold: 0.999 nms_param { top_k: 1000 }", 10),
]
