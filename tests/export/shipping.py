"""A small classifier and a small detector, whose right answers are known."""

from pathlib import Path

import numpy as np
from PIL import Image

from pycaffe_lite.cli.main import main
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.export.verify import open_session
from tests.export.support import trained
from tests.support import conv, data, dense, inputs, layer, make_net

FILES = ["--model=net.prototxt", "--weights=w.caffemodel"]
MEAN, SCALE = np.reshape([90, 110, 130], (3, 1, 1)), 0.01
TRANSFORM = f"mean_value: [90, 110, 130] scale: {SCALE}"
BODY = conv("data", "a", 8) + layer("ReLU", "a", "a") + dense("a", "scores", 5)
SCORERS = layer("SoftmaxWithLoss", "scores label", "loss")
SCORERS += layer("Accuracy", "scores label", "accuracy")


def classifier(count=40, body=BODY, transform=TRANSFORM):
    """Saves it, with a database in which all labels but every fourth are the net's own answers.

    Returns the images, the labels and the net's scores.
    """
    images = np.random.default_rng(0).integers(256, size=(count, 3, 6, 6), dtype=np.uint8)
    (net := trained(inputs(data=images.shape) + body)).save("w.caffemodel")
    scores = net.forward(data=(images - MEAN) * SCALE)["scores"].copy()
    labels = (scores.argmax(1) + (np.arange(count) % 4 == 0)) % 5
    records = map(encode_record, images, labels.tolist())
    write_database("digits", ((b"%08d" % i, record) for i, record in enumerate(records)), "lmdb")
    Path("net.prototxt").write_text(data(batch=count // 4, transform=transform) + body + SCORERS)
    return images, labels, scores


def detector(source=None, scorers=""):
    """Saves a net that finds the bright cells of a 4 x 4 grid on a picture of 32 x 32."""
    outputs = "num_classes: 2 confidence_threshold: 0.05 code_type: CENTER_SIZE"
    body = (
        conv("data", "offsets", 4, "kernel_size: 8 stride: 8")
        + conv("data", "logits", 2, "kernel_size: 8 stride: 8")
        + layer("Softmax", "logits", "scores")
        + "".join(
            layer("Permute", head, f"{head}_last", "permute_param { order: [0, 2, 3, 1] }")
            + layer("Flatten", f"{head}_last", f"{head}_flat")
            for head in ("offsets", "scores")
        )
        + layer("PriorBox", "logits data", "priors", "prior_box_param { min_size: 8 }")
        + layer(
            "DetectionOutput",
            "offsets_flat scores_flat priors",
            "found",
            f"detection_output_param {{ {outputs} }}",
        )
    )
    net = make_net((deploy := inputs(data=(1, 3, 32, 32))) + body)
    for name in ("offsets", "logits"):
        for blob in net.params[name]:
            blob.data[...] = 0
    weights, bias = (blob.data for blob in net.params["logits"])
    weights[1], bias[1] = 8 / (192 * 255), -4  # From −4 for a black cell to 4 for a white one.
    net.save("w.caffemodel")
    Path("net.prototxt").write_text((source or deploy) + body + scorers)


def save_cell(path, row, column, size=(64, 128)):
    """A black picture with one white cell of that grid."""
    pixels, (height, width) = np.zeros(size, np.uint8), np.divide(size, 4).astype(int)
    pixels[row * height : (row + 1) * height, column * width : (column + 1) * width] = 255
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def export(*flags):
    return main(["export", *FILES, "--output=net.onnx", *flags])


def run_file(x):
    return open_session("net.onnx").run(None, {"data": x})


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
