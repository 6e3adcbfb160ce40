"""The CTC losses and decoders, against a count of every path and against PyTorch's numbers."""

from functools import cache
from itertools import groupby, product

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.checking import check
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.export import export_onnx
from pycaffe_lite.layer_types.ctc import edit_distances
from tests.forks.runtimes import results_of
from tests.support import assert_close, data, inputs, layer, make_net, make_solver, write

SCORES = np.random.RandomState(0).normal(0, 2, (5, 4, 3))
MASKED = "ctc_decoder_param { ctc_merge_repeated: true }"


def net_on(kind, settings="", **arrays):
    text = "force_backward: true " + inputs(**{name: np.shape(a) for name, a in arrays.items()})
    net = make_net(text + layer(kind, " ".join(arrays), "y", settings))
    for name, array in arrays.items():
        net.blobs[name].data[...] = array
    return net


def by_every_path(texts, lengths, blank):
    """The mean loss, and the gradient of the sum."""
    p = np.exp(SCORES) / np.exp(SCORES).sum(2, keepdims=True)
    loss, gradient = 0, np.zeros_like(p)
    for n, (text, length) in enumerate(zip(texts, lengths, strict=True)):
        through = np.zeros((length, 3))
        for path in product(range(3), repeat=length):
            if [label for label, _ in groupby(path) if label != blank] == text:
                through[range(length), path] += p[range(length), n, path].prod()
        if through.any():
            loss -= np.log(through[0].sum())
            gradient[:length, n] = p[:length, n] - through / through[0].sum()
    return loss / len(texts), gradient


TEXTS = [[1, 2, 2], [2], [], [1, 1, 1, 1]]  # Five steps cannot spell the last.
LOWER = [[label - 1 for label in text] for text in TEXTS]
ROWS = np.array([[1, 2, 2, 0], [0, 2, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
COLUMNS = np.array([[0, 1, 1, -1], [1, -1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 0]]).T
CONT = np.array([[0, 1, 1, 1, 1], [0, 1, 1, 0, 1], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]]).T
LOSSES = [
    ("WarpCTCLoss", "", {"labels": ROWS}, (TEXTS, [5] * 4, 0)),
    ("WarpCTCLoss", "blank_index: -1", {"labels": (ROWS - 1) % 3}, (LOWER, [5] * 4, 2)),
    ("WarpCTCLoss", "", {"cont": CONT, "labels": COLUMNS}, (TEXTS, [5, 3, 0, 5], 0)),
    (
        "WarpCTCLoss",
        "blank_index: 2",
        {"steps": [4, 1, 2, 0], "counts": [3, 1, 0, 4], "labels": COLUMNS},
        (LOWER, [4, 1, 2, 0], 2),
    ),
    ("CtcLoss", "alphabet_size: 3 time_step: 4", {"labels": ROWS}, (TEXTS, [4] * 4, 0)),
    (
        "CtcLoss",
        "alphabet_size: 3 time_step: 5 blank_label: 2",
        {"labels": np.full((4, 2), 2)},
        ([[]] * 4, [5] * 4, 2),
    ),
]


@pytest.mark.parametrize(("kind", "settings", "bottoms", "meant"), LOSSES)
def test_a_loss_sums_over_every_path(kind, settings, bottoms, meant, backend):
    net = net_on(kind, f"loss_weight: 0.5 ctc_loss_param {{ {settings} }}", x=SCORES, **bottoms)
    loss, gradient = by_every_path(*meant)
    assert_close(net.forward()["y"], loss, 1e-5)
    assert_close(net.backward()["x"], 0.5 * gradient, 1e-5)
    assert not check("net.prototxt").problems


def test_a_long_loss_is_pytorchs():
    """From PyTorch 2.13's ctc_loss, in float64."""
    gradient = [-0.389864, 0.056351, 0.00394, 0.002384, 0.00875, 0.318439]
    scores = 3 * np.sin(np.arange(360)).reshape(30, 2, 6)
    net = net_on("WarpCTCLoss", x=scores, labels=[[1, 1, 2, 5, 5, 3], [4, 2, 2, 0, 0, 0]])
    assert_close(net.forward()["y"], 49.663965, 1e-5)
    assert_close(net.backward()["x"][7, 1], gradient, 1e-5)


def test_bad_scores_show_in_the_loss():
    with np.errstate(invalid="ignore"):
        assert np.isnan(net_on("WarpCTCLoss", x=SCORES * np.nan, labels=ROWS).forward()["y"])


PATHS = np.array([[1, 1, 0, 1, 2, 2], [0, 0, 0, 0, 0, 0], [2, 1, 2, 2, 0, 1]])
BEST = np.eye(3)[PATHS.T]
MASK = np.array([[0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 1]]).T


@pytest.mark.parametrize(
    ("settings", "mask", "texts"),
    [
        ("", {}, [[1, 1, 2], [], [2, 1, 2, 1]]),
        ("ctc_merge_repeated: false", {}, [[1, 1, 1, 2, 2], [], [2, 1, 2, 2, 1]]),
        ("blank_index: -1", {}, [[1, 0, 1], [0], [1, 0, 1]]),
        ("ctc_merge_repeated: true", {"mask": MASK}, [[1, 0, 1], [0], [1]]),
        ("ctc_merge_repeated: false", {"mask": MASK}, [[1, 1, 0, 1], [0] * 6, [1]]),
    ],
)
def test_decoding_in_the_net_and_in_onnx(settings, mask, texts):
    net = net_on("CTCGreedyDecoder", f"ctc_decoder_param {{ {settings} }}", x=BEST, **mask)
    expected = np.array([text + [-1] * (6 - len(text)) for text in texts]).reshape(3, 6, 1, 1)
    assert_close(net.forward()["y"], expected, 0)
    export_onnx(net, "net.onnx")
    for runtime, found in results_of(net, {"x": BEST, **mask}).items():
        assert_close(found["y"], expected, 0, runtime)


def test_accuracies(backend):
    labels = [[1, 0, 1, 2], [0, 0, 0, 0], [2, 2, 1, 0]]  # The last is one edit from 2 1 2 1.
    found = net_on("CTCGreedyDecoder", x=BEST, labels=labels).forward()["y"]
    assert_close(found, np.reshape([1 - 1 / 4 / 3, 2 / 3], (1, 2, 1, 1)), 1e-6)
    net = net_on("LabelsequenceAccuracy", x=BEST.swapaxes(0, 1), labels=labels)
    assert_close(net.forward()["y"], 2 / 3, 1e-6)


def test_edit_distances():
    @cache
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        edits = distance(a[1:], b), distance(a, b[1:]), distance(a[1:], b[1:]) - (a[0] == b[0])
        return 1 + min(edits)

    texts = [text for length in range(5) for text in product(range(2), repeat=length)]
    rows = np.array([text + (-1,) * (4 - len(text)) for text in texts])
    found = edit_distances(rows.repeat(len(rows), 0), np.tile(rows, (len(rows), 1)))
    assert found.tolist() == [distance(a, b) for a, b in product(texts, texts)]


def test_labels_that_a_loss_reads_are_no_mask():
    text = inputs(x=SCORES.shape, labels=ROWS.shape) + layer("WarpCTCLoss", "x labels", "loss")
    net = make_net(text + layer("CTCGreedyDecoder", "x labels", "y", MASKED))
    assert net.blobs["y"].shape == (1, 2, 1, 1)


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "message"),
    [
        ("WarpCTCLoss", "", {"labels": ROWS + 1}, "label 3 is out of range"),
        ("WarpCTCLoss", "", {"labels": ROWS[:3]}, r"must have shape \(4, L\)"),
        ("WarpCTCLoss", "ctc_loss_param { blank_index: 3 }", {"labels": ROWS}, "blank is class 3"),
        ("WarpCTCLoss", "ctc_loss_param { blank_label: 1 }", {"labels": ROWS}, "by blank_index"),
        ("WarpCTCLoss", "", {"cont": ROWS, "labels": COLUMNS}, "'cont' must have 20 values"),
        ("WarpCTCLoss", "", {"t": [6] * 4, "n": [1] * 4, "labels": ROWS}, "length 6 is out"),
        ("WarpCTCLoss", "", {"t": [5] * 4, "n": [1] * 4, "labels": ROWS}, "a label is the blank"),
        ("CtcLoss", "", {"labels": ROWS}, "needs an alphabet_size"),
        ("CtcLoss", "ctc_loss_param { alphabet_size: 2 time_step: 5 }", {"l": ROWS}, "do not fit"),
        ("CTCGreedyDecoder", "", {"mask": CONT}, "--fork openvino"),
        ("CTCGreedyDecoder", MASKED, {"labels": ROWS}, "--fork ocr"),
    ],
)
def test_refusals(kind, settings, bottoms, message):
    with pytest.raises(caffe.CaffeError, match=message):
        net_on(kind, settings, x=SCORES, **bottoms).forward()


def write_lines(texts):
    """Each letter is a lit pixel, in the row of its number, with a gap before the next."""
    images = np.zeros((len(texts), 1, 3, 8), np.uint8)
    records, lines = [], []
    for n, (image, text) in enumerate(zip(images, texts, strict=True)):
        image[0, text, range(0, 2 * len(text), 2)] = 255
        fields = b"".join(bytes([5 << 3, label]) for label in text)
        records.append((b"%d" % n, encode_record(image) + fields))
        Image.fromarray(image[0]).save(f"line {n}.png")
        lines.append(f"line {n}.png\t{' '.join(map(str, text))}\r\n")
    write_database("lines", records, "lmdb")
    write("lines.txt", "\ufeff" + "".join(lines))


LIST = 'image_data_param { source: "lines.txt" batch_size: 4 is_color: false }'
SOURCES = {
    "Data": data("lines"),
    "ImageData": layer("ImageData", "", "data label", LIST + " transform_param { scale: 0.004 }"),
}
READER = (
    layer("Transpose", "data", "columns", "transpose_param { dim: [3, 0, 1, 2] }")
    + layer("Lstm", "columns", "h", 'lstm_param { num_output: 8 weight_filler { type: "xavier" } }')
    + layer("InnerProduct", "h", "scores", "inner_product_param { num_output: 3 axis: 2 }")
    + layer("WarpCTCLoss", "scores label", "loss")
    + layer("CTCGreedyDecoder", "scores label", "accuracy")
)


@pytest.mark.parametrize("source", SOURCES)
def test_a_net_learns_to_read_and_exports(source):
    write_lines(ROWS)
    settings = 'type: "Adam" base_lr: 0.1 momentum: 0.9 lr_policy: "fixed" random_seed: 1'
    solver = make_solver(SOURCES[source] + READER, settings)
    solver.step(150)
    assert_close(solver.net.blobs["label"].data, ROWS[..., None, None], 0)
    assert (solver.net.blobs["accuracy"].data == 1).all()
    assert list(export_onnx(solver.net, "net.onnx").outputs) == ["scores"]


@pytest.mark.parametrize("source", SOURCES)
def test_texts_of_two_lengths_are_refused(source):
    write_lines([[1, 2], [1]])
    with pytest.raises(caffe.CaffeError, match="1 labels, but the first image has 2"):
        make_net(SOURCES[source] + READER).forward()
