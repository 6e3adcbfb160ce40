"""What is asked of published models. Each function runs under real Caffe; most run under ours."""

from pathlib import Path

import numpy as np

LINEAR = ("Convolution", "Deconvolution", "InnerProduct")
# Classifiers stay below this size. The nets that reach it take images of any size.
LARGE_SIDE, SMALL_SIDE = 256, 64


def stored_arrays(caffe, case):
    """Real Caffe's reading of a caffemodel or a mean file."""
    content, schema = Path(case["file"]).read_bytes(), caffe.proto.caffe_pb2
    if case["file"].endswith(".binaryproto"):
        blobs = [schema.BlobProto.FromString(content)]
    else:
        net = schema.NetParameter.FromString(content)
        layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
        blobs = [blob for layer in layers for blob in layer.blobs]
    return {str(i): caffe.io.blobproto_to_array(blob) for i, blob in enumerate(blobs)}


def layer_types(caffe, case):
    return {"types": list(caffe.layer_type_list())}


def outputs(caffe, case):
    """A net's outputs and, since they can saturate, the blobs around its last linear layer.

    Without `weights`, it draws some. Real Caffe then finds `gains` that give each linear layer's
    top a variance of 1, so that no signal dies out or explodes; our run is handed those gains.
    """
    net, random = caffe.Net(case["net"], caffe.TEST), np.random.default_rng(0)
    _feed(net, random, case.get("one_image"))
    results = {}
    if "weights" in case:
        _load(net, case["weights"])
        net.forward()
    else:
        for layer in net.layers:
            _draw_weights(layer, random)
        if "gains" in case:
            for i, gain in enumerate(case["gains"]):
                _amplify(net.layers[i].blobs, gain)
            net.forward()
        else:
            results["gains"] = [_run_and_level(net, i) for i in range(len(net.layers))]

    last = [name for name, layer in net.layer_dict.items() if layer.type in LINEAR][-1]
    for name in [*net.outputs, *net.bottom_names[last], *net.top_names[last]]:
        results[f"blob {name}"] = net.blobs[name].data
    return results


def _feed(net, random, one_image):
    if net.layers[0].type == "MemoryData":
        shape = next(iter(net.blobs.values())).data.shape
        images = random.standard_normal(shape, np.float32)
        net.set_input_arrays(images, np.zeros(len(images), np.float32))
    for name in net.inputs:
        blob = net.blobs[name]
        if one_image:
            shape = blob.data.shape
            blob.reshape(1, *shape[1:2], *(n if n < LARGE_SIDE else SMALL_SIDE for n in shape[2:]))
        blob.data[...] = random.standard_normal(blob.data.shape) if blob.data.ndim > 1 else 0
    net.reshape()


def _load(net, weights):
    """Fails unless the file has every one of the net's weights."""
    blobs = [blob for layer in net.layers for blob in layer.blobs]
    for blob in blobs:
        blob.data[...] = np.nan
    net.copy_from(weights)
    assert not any(np.isnan(blob.data).any() for blob in blobs)


def _draw_weights(layer, random):
    for index, blob in enumerate(layer.blobs):
        values = random.random(blob.count, np.float32).reshape(blob.data.shape) - np.float32(0.5)
        if (layer.type, index) in (("BatchNorm", 1), ("BatchNorm", 2), ("Scale", 0)):
            values += 1
        elif values.ndim > 1:
            values *= (12 * len(values) / blob.count) ** 0.5
        blob.data[...] = values


def _amplify(blobs, gain):
    for blob in blobs:
        blob.data[...] *= np.float32(gain)


def _run_and_level(net, index):
    net._forward(index, index)
    if net.layers[index].type not in LINEAR:
        return 1
    tops = [net._blobs[i] for i in net._top_ids(index)]
    gain = 1 / np.sqrt(np.mean(tops[0].data ** 2))
    _amplify(tops, gain)
    return gain
