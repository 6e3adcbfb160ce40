"""Writes a model's export, its input and its expected outputs into the working folder."""

import os
from pathlib import Path

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data

import pycaffe_lite as caffe
from pycaffe_lite.net.comparing import TOLERANCE
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, write_prototxt
from tests.forks import probes
from tests.forks.opencv4 import OpenCV4
from tests.forks.published import draw_weights, save_plain
from tests.parity.real_caffe import RealCaffe
from tools.runtimes.comparing import error_of
from tools.runtimes.engines import Arrays
from tools.runtimes.zoo import CAFFE, NET, Model


def prepare(model: Model, zoo: Path) -> None:
    path = zoo / f"{model.definition}.prototxt"
    write_prototxt("net.prototxt", _deployed(read_net(path), model.shape))
    weights = min(path.parent.glob(model.weights)) if model.weights else None
    net = caffe.Net("net.prototxt", caffe.TEST, weights=weights)
    feed = _feed(net, model)
    if not weights:
        draw_weights(net, feed)
        _fit_bn_statistics(net)
    expected = _judged(net, feed, model.judge)
    # A saturated Softmax, or a signal that dies out, would pass in any runtime.
    nudged = net.forward(**feed | {net.inputs[0]: 0.9 * np.roll(feed[net.inputs[0]], 2)})
    if max(error_of(nudged[name], values) for name, values in expected.items()) < 10 * TOLERANCE:
        raise ValueError(f"the outputs of {model.name} hardly depend on its input")
    report = caffe.export_onnx(net, "net.onnx")
    np.savez("feed.npz", **{name: feed[name] for name in report.inputs})
    np.savez("expected.npz", **{name: expected[name] for name in report.outputs})


def _deployed(spec: pb.NetParameter, shape: tuple[int, ...]) -> pb.NetParameter:
    """The net for one picture or clip, with an input in place of its data and with no losses."""
    first = spec.layer[0]
    if not first.input_param.shape:
        first.CopyFrom(pb.LayerParameter(name="input", type="Input", top=first.top[:1]))
        first.input_param.shape.add()
    declared = first.input_param.shape
    declared[0].dim[:] = shape or (1, *declared[0].dim[1:])
    for each in declared[1:]:
        each.dim[0] = declared[0].dim[0]
    for layer in spec.layer[1:]:
        if layer.type == "SoftmaxWithLoss":
            softmax = pb.LayerParameter(type="Softmax", bottom=layer.bottom[:1], top=["prob"])
            softmax.name = layer.name
            layer.CopyFrom(softmax)
        elif layer.type in ("Data", "Accuracy", "CenterLoss"):
            spec.layer.remove(layer)
        elif layer.reshape_param.shape.dim[:2] == [16, 10]:  # LRCN's frames and clips.
            layer.reshape_param.shape.dim[1] = 1
    return spec


def portrait_with_code(side: int = 200) -> np.ndarray:
    """With a QR code at the bottom left, so that each trained detector finds something."""
    picture = cv2.imread(get_sample_data("grace_hopper.jpg", asfileobj=False))
    code = cv2.QRCodeEncoder.create().encode("pycaffe-lite")
    picture[-side:, :side] = cv2.resize(code, (side, side), interpolation=cv2.INTER_AREA)[..., None]
    return picture


def _feed(net: caffe.Net, model: Model) -> Arrays:
    picture = portrait_with_code()
    shape = net.blobs[net.inputs[0]].shape
    planes = cv2.resize(picture, shape[:-3:-1], interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
    inputs = {
        net.inputs[0]: (np.resize(np.float32(planes), shape) - model.mean) * model.scale,
        "im_info": [*shape[-2:], 1],
        "clip_markers": np.arange(shape[0]) > 0,
    }
    return {name: np.float32(inputs[name]).reshape(net.blobs[name].shape) for name in net.inputs}


def _fit_bn_statistics(net: caffe.Net) -> None:
    """With random ones, PSPNet's input fades away behind the shifts of its BN layers."""
    if any(layer.type == "BN" for layer in net.layers):
        for index, node in enumerate(net.nodes):
            if node.layer.type == "BN":
                x, (mean, variance) = node.bottom[0].data, node.layer.blobs[2:]
                mean.data.flat = x.mean(axis=(2, 3))
                variance.data[...] = x.var(axis=(2, 3)).mean() or 1
            net.run_forward(index, index)


def _judged(net: caffe.Net, feed: Arrays, judge: str) -> Arrays:
    if judge == NET:
        return {name: values.copy() for name, values in net.forward(**feed).items()}
    save_plain(net)
    if judge == CAFFE:
        np.savez("feed.npz", **feed)
        (results,) = RealCaffe(Path(os.environ["CAFFE_PREFIX"])).call(probes.outputs, [{}])
    else:
        writers = {top: name for name, tops in net.top_names.items() for top in tops}
        arrays = OpenCV4(os.environ["OPENCV4_PYTHON"]).run(
            "plain.prototxt", "plain.caffemodel", feed, [writers[name] for name in net.outputs]
        )
        results = dict(zip(net.outputs, arrays, strict=True))
    Path("plain.caffemodel").unlink()
    return results
