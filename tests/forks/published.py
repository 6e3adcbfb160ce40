"""Published nets that Caffe cannot load: weights for them, and the same nets in plain layers."""

import numpy as np
from google.protobuf import text_format

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, write_prototxt
from tests.support import layer

LINEAR = ("Convolution", "Deconvolution", "InnerProduct")


def load(path, edit=None, weights=None):
    """Also leaves the net in net.prototxt, with `edit` applied to each layer."""
    spec = read_net(path)
    for each in spec.layer if edit else ():
        edit(each)
    write_prototxt("net.prototxt", spec)
    return caffe.Net("net.prototxt", caffe.TEST, weights=weights)


def draw_weights(net, feed):
    """Each linear layer's top gets a variance of 1, so that no signal dies out or explodes."""
    random = np.random.default_rng(0)
    for name, values in feed.items():
        net.blobs[name].data[...] = values
    for index, node in enumerate(net.nodes):
        kind, blobs = node.layer.type, node.layer.blobs
        for position, blob in enumerate(blobs):
            is_offset = kind in LINEAR or position == {"BN": 2, "Scale": 1}.get(kind, 0)
            blob.data[...] = random.random(blob.shape, np.float32) + (-0.5 if is_offset else 0.5)
        net.run_forward(index, index)
        if kind in LINEAR:
            gain = 1 / node.top[0].data.std()
            for blob in (*blobs, *node.top):
                blob.data[...] *= gain


def save_plain(net):
    """Writes plain.prototxt and plain.caffemodel, with BVLC's layers where those can stand in."""
    plain, weights = pb.NetParameter(), {}
    for spec in read_net("net.prototxt").layer:
        arrays = [blob.data for blob in net.params.get(spec.name, ())]
        if spec.type not in STAND_INS or (spec.type == "BatchNorm" and len(arrays) == 3):
            plain.layer.append(spec)
            weights[spec.name] = arrays
            continue
        for text, own in STAND_INS[spec.type](spec, arrays, net.blobs[spec.top[0]].shape):
            weights[text_format.Merge(text, plain).layer[-1].name] = own
    write_prototxt("plain.prototxt", plain)
    copy = caffe.Net("plain.prototxt", caffe.TEST)
    for name, blobs in copy.params.items():
        for blob, values in zip(blobs, weights[name], strict=True):
            blob.data[...] = np.reshape(values, blob.shape)
    copy.save("plain.caffemodel")


def axpy(spec, arrays, shape):
    (a, x, y), name = spec.bottom, spec.name
    yield layer("Flatten", a, f"{name}/a"), []
    yield layer("Scale", f"{x} {name}/a", f"{name}/ax", "scale_param { axis: 0 }"), []
    yield layer("Eltwise", f"{name}/ax {y}", spec.top[0], name=name), []


def crop_center(spec, arrays, shape):
    model, size = f"{spec.name}/model", f"dummy_data_param {{ shape {{ dim: {list(shape)} }} }}"
    settings = f"crop_param {{ axis: 0 offset: {spec.crop_center_param.crop_size} }}"
    yield layer("DummyData", "", model, size), []
    yield layer("Crop", f"{spec.bottom[0]} {model}", spec.top[0], settings, spec.name), []


def batch_norm_and_scale(spec, arrays, shape):
    if spec.type == "BN":
        (scale, shift, mean, variance), eps = arrays, spec.bn_param.eps
    else:
        (mean, variance, _, scale, shift), eps = arrays, spec.batch_norm_param.eps
    (x,), (y,), settings = spec.bottom, spec.top, f"batch_norm_param {{ eps: {eps} }}"
    yield layer("BatchNorm", x, y, settings, spec.name), [mean, variance, 1]
    yield layer("Scale", y, y, "scale_param { bias_term: true }", f"{spec.name}/s"), [scale, shift]


STAND_INS = {
    "Axpy": axpy,
    "CropCenter": crop_center,
    "BN": batch_norm_and_scale,
    "BatchNorm": batch_norm_and_scale,
}
