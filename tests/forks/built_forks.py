"""Layers that were also run in their forks, whose results built_forks.json sums up.

The forks ran on the CPU, with OpenCV 4.3 and the random seed 7. The file names their commits.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

import pycaffe_lite as caffe
from tests.support import assert_close, inputs, layer, make_net, write

_random = np.random.RandomState(0)
CLIP, SCORES = _random.standard_normal((2, 3, 5, 7, 6)), _random.standard_normal((2, 4, 3, 5))
CLASSES = _random.choice([0, 1, 2, 9], (2, 1, 3, 5))
EDGES = _random.rand(2, 4, 3, 5) < np.reshape([0.1, 0.4], (2, 1, 1, 1))
CLASS_WEIGHTS = [0.25, 2, 4.5, 1]
SIZES = [(9, 12), (13, 8), (7, 7), (10, 11)]


def write_pairs():
    """Lists pairs of many sizes in mixed.txt, and pairs of one size in even.txt.

    The label images are grey, with a palette, of 16 bits, and coloured.
    """
    random = np.random.RandomState(1)
    for name, sizes in (("mixed", SIZES), ("even", [(9, 12)] * 4)):
        for i, size in enumerate(sizes):
            image, colors = random.randint(0, 256, (2, *size, 3)).astype(np.uint8)
            grey = Image.fromarray(colors[..., 0])
            (indexed := grey.copy()).putpalette(random.randint(0, 256, 768).tolist())
            deep = Image.fromarray(colors[..., 0].astype(np.uint16) * 256 + colors[..., 1])
            Image.fromarray(image).save(f"{name}{i}.png")
            [grey, indexed, deep, Image.fromarray(colors)][i].save(f"{name}{i}_labels.png")
        write(f"{name}.txt", "".join(f"{name}{i}.png {name}{i}_labels.png\n" for i in range(4)))
    write("classes.txt", "".join(f"mixed{i}.png {i + 3}\n" for i in range(4)))
    write("weights.txt", " ".join(map(str, CLASS_WEIGHTS)))


def values_like(shape, seed):
    return np.random.RandomState(seed).uniform(0.5, 2, shape)


def summary(array):
    """Its size, and three sums in which every element has a weight of its own."""
    flat = np.ravel(array).astype(float)
    return [flat.size, *(flat @ values_like((flat.size, 3), 0) ** 4 / flat.size).tolist()]


@dataclass
class Run:
    name: str
    """The fork's, a space, and what sets the run apart."""
    kind: str
    settings: str
    bottoms: list = field(default_factory=list)
    tops: int = 1
    passes: int = 1
    has_gradient: bool = True
    phase: int = caffe.TRAIN

    def __str__(self):
        return self.name

    def results(self):
        """The tops of each pass, and then the gradients of the first bottom and the parameters."""
        write_pairs()
        given = {f"x{i}": array for i, array in enumerate(self.bottoms)}
        tops = [f"y{i}" for i in range(self.tops)]
        text = inputs(**{name: array.shape for name, array in given.items()}) if given else ""
        text += layer(self.kind, " ".join(given), " ".join(tops), self.settings, "it")
        caffe.set_random_seed(7)
        net = make_net("force_backward: true " + text, self.phase, fork=self.name.split()[0])
        params, found = net.params.get("it", []), []
        for i, blob in enumerate(params):
            blob.data[...] = values_like(blob.shape, i)
        for _ in range(self.passes):
            outputs = net.forward(**given)
            found += [outputs[name].copy() for name in tops]
        if given and self.has_gradient:
            net.backward(y0=values_like(net.blobs["y0"].shape, 9))
            found += [blob.diff for blob in (net.blobs["x0"], *params)]
        return found

    def assert_matches_fork(self):
        recorded = json.loads(Path(__file__).with_suffix(".json").read_text())["runs"][self.name]
        for i, (array, (size, *sums)) in enumerate(zip(self.results(), recorded, strict=True)):
            assert array.size == size
            assert_close(summary(array)[1:], sums, 1e-5, f"result {i}")


def _c3d(name, kind, settings):
    return Run(f"c3d {name}", kind, f"{kind.lower()}_param {{ {settings} }}", [CLIP])


def _reader(name, kind, settings, transform="", tops=2, phase=caffe.TRAIN):
    block = "dense_image_data_param" if kind == "DenseImageData" else "image_data_param"
    settings = f"{block} {{ {settings} }} transform_param {{ {transform} }}"
    return Run(name, kind, settings, tops=tops, passes=3, phase=phase)


_WINDOW = "kernel_size: 3 kernel_depth: 2"
VIDEO = [
    _c3d("plain", "Convolution3D", f"num_output: 2 {_WINDOW} bias_term: false"),
    _c3d(
        "strided",
        "Convolution3D",
        f"num_output: 6 {_WINDOW} stride: 2 temporal_stride: 3 pad: 2 temporal_pad: 1 "
        "filter_group: 2 group: 3",
    ),
    _c3d("maxima", "Pooling3D", f"{_WINDOW} stride: 2 temporal_stride: 2"),
    _c3d("frames", "Pooling3D", "kernel_size: 2 kernel_depth: 1 stride: 2"),
    _c3d("means", "Pooling3D", f"pool: AVE {_WINDOW} stride: 2 temporal_stride: 2 pad: 1"),
]

_WEIGHTED = f"weight_by_label_freqs: true class_weighting: {CLASS_WEIGHTS} ignore_label: 9"
_JUDGED = [SCORES, CLASSES]
_TIED = [SCORES.round(), CLASSES]
SCORERS = [
    Run("segnet weighted", "SoftmaxWithLoss", f"loss_param {{ {_WEIGHTED} }}", _JUDGED),
    Run("segnet sum", "SoftmaxWithLoss", f"loss_param {{ {_WEIGHTED} normalize: false }}", _JUDGED),
    Run(
        "segnet weights off",
        "SoftmaxWithLoss",
        f"loss_param {{ class_weighting: {CLASS_WEIGHTS} ignore_label: 9 }}",
        _JUDGED,
    ),
    Run(
        "segnet sampled",
        "Dropout",
        "dropout_param { sample_weights_test: true }",
        [SCORES],
        1,
        2,
        True,
        caffe.TEST,
    ),
    Run(
        "segnet void",
        "Accuracy",
        "accuracy_param { ignore_label: 1 }",
        [SCORES, CLASSES.clip(0, 4)],
        has_gradient=False,
    ),
    Run("hed balanced", "SigmoidCrossEntropyLoss", "", [SCORES, EDGES]),
    Run("deeplab plain", "SoftmaxWithLoss", "softmaxloss_param { ignore_label: 9 }", _JUDGED),
    Run(
        "deeplab weighted",
        "SoftmaxWithLoss",
        'softmaxloss_param { ignore_label: [9, 1] weight_source: "weights.txt" }',
        _JUDGED,
    ),
    Run(
        "deeplab ties",
        "SegAccuracy",
        "seg_accuracy_param { ignore_label: 9 }",
        _TIED,
        has_gradient=False,
    ),
    Run(
        "pspnet absent class",
        "SegAccuracy",
        "seg_accuracy_param { ignore_label: [9, 0] metric: PixelIOU }",
        [SCORES - np.reshape([0, 0, 0, 99], (4, 1, 1)), CLASSES],
        has_gradient=False,
    ),
]

_MIXED, _EVEN = 'source: "mixed.txt" batch_size: 3', 'source: "even.txt" batch_size: 3'
_MEAN = "mean_value: [104, 117.5, 123] scale: 0.5"
_PIXELS = f"{_MIXED} label_type: PIXEL"
READERS = [
    _reader("segnet pairs", "DenseImageData", _EVEN, _MEAN),
    _reader(
        "segnet resized", "DenseImageData", f"{_MIXED} new_height: 6 new_width: 15 is_color: false"
    ),
    _reader("hed any size", "ImageLabelmapData", 'source: "mixed.txt" batch_size: 1', _MEAN),
    _reader("hed resized", "ImageLabelmapData", f"{_MIXED} new_height: 6 new_width: 15"),
    _reader(
        "hed random", "ImageLabelmapData", f"{_MIXED} shuffle: true", "crop_size: 5 mirror: true"
    ),
    _reader("deeplab padded", "ImageSegData", _PIXELS, f"{_MEAN} crop_size: 10", 3, caffe.TEST),
    _reader(
        "deeplab one class",
        "ImageSegData",
        'source: "classes.txt" batch_size: 3',
        f"{_MEAN} crop_size: 10",
        3,
        caffe.TEST,
    ),
    _reader(
        "pspnet no labels",
        "ImageSegData",
        f"{_MIXED} label_type: NONE ignore_label: 7",
        f"{_MEAN} crop_size: 10",
        3,
        caffe.TEST,
    ),
    _reader(
        "pspnet random",
        "ImageSegData",
        f"{_PIXELS} shuffle: true rand_skip: 3",
        f"{_MEAN} crop_height: 8 crop_width: 10 mirror: true",
        3,
    ),
    _reader(
        "pspnet scaled",
        "ImageSegData",
        'source: "even.txt" batch_size: 3 label_type: PIXEL',
        f"{_MEAN} crop_size: 21 scale_factors: 1.75",
        3,
    ),
]
