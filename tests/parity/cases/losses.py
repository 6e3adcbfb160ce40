"""Losses over labels, and Embed."""

import numpy as np

from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array, write_message
from tests.parity.building import flag, one_layer, shape
from tests.parity.cases.layers import scores_and_labels
from tests.support import dense, inputs, layer

CHECK_GRADIENTS = True


def prepare():
    for classes in range(2, 6):
        matrix = pb.BlobProto()
        encode_array(matrix, np.random.RandomState(0).uniform(0, 1, (1, 1, classes, classes)))
        write_message(f"gains_{classes}.binaryproto", matrix)


def loss_weight(r):
    return r.choice(["", "loss_weight: 0.3"])


def loss_settings(r, old=("", "", "normalize: false", "normalize: true")):
    modes = [f"normalization: {mode}" for mode in ("FULL", "VALID", "BATCH_SIZE", "NONE")]
    fields = " ".join(map(r.choice, ([*modes, "", "", ""], old, ["", "ignore_label: 1"])))
    return f"loss_param {{ {fields} }} {loss_weight(r)}"


def sigmoid_cross_entropy(r):
    x = shape(r, r.randint(1, 4))
    target = r.choice([x, (x[0], int(np.prod(x[1:])))])
    values = {"target": r.choice([2, 3])}
    return one_layer("SigmoidCrossEntropyLoss", loss_settings(r), x=x, target=target, values=values)


def infogain_from_a_file(r):
    axis, blobs = scores_and_labels(r)
    source = f"gains_{blobs['x'][axis]}.binaryproto"
    axis = r.choice([axis, axis - len(blobs["x"])])
    settings = f'infogain_loss_param {{ axis: {axis} source: "{source}" }} '
    return one_layer("InfogainLoss", settings + loss_settings(r, old=[""]), **blobs)


def unforced(net, values):
    """For layers that make Caffe abort under force_backward."""
    return {"net": net, "values": values, "phase": 0}


def infogain_from_a_bottom(r):
    batch, classes = shape(r, 2, low=2)
    net = (
        inputs(features=(batch, 3), label=(batch,), gains=(classes, classes))
        + dense("features", "scores", classes)
        + layer("InfogainLoss", "scores label gains", "y", loss_settings(r, old=[""]))
    )
    return unforced(net, {"features": 3, "label": classes, "gains": 4})


def one_label_a_sample(r, kind, settings, scores):
    x = shape(r, r.randint(2, 4), low=2, high=3)
    values = {"x": scores, "label": int(np.prod(x[1:]))}
    label = r.choice([x[:1], (x[0], 1, 1, 1)])
    return one_layer(kind, f"{settings} {loss_weight(r)}", x=x, label=label, values=values)


def multinomial_logistic(r):
    return one_label_a_sample(r, "MultinomialLogisticLoss", "", "unit")


def hinge(r):
    settings = f"hinge_loss_param {{ {r.choice(['', 'norm: L1', 'norm: L2', 'norm: L2'])} }}"
    return one_label_a_sample(r, "HingeLoss", settings, r.choice(["normal", "normal", 3]))


def embed(r):
    words, rows, size = shape(r, r.randint(1, 3)), r.randint(1, 6), r.randint(1, 4)
    settings = f"embed_param {{ input_dim: {rows} num_output: {size} bias_term: {flag(r)} }}"
    net = (
        inputs(words=words, target=(*words, size))
        + layer("Embed", "words", "y", settings)
        + layer("EuclideanLoss", "y target", "loss")
    )
    return unforced(net, {"words": rows, "target": 3})


FAMILIES = [
    sigmoid_cross_entropy,
    infogain_from_a_file,
    infogain_from_a_bottom,
    multinomial_logistic,
    hinge,
    embed,
]
