"""The nets that are timed. Their inputs hold random values, except where a database is named."""

import json
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import text_format

from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net

MODELS = Path(__file__).resolve().parents[1] / "models"
XAVIER = {"type": "xavier"}


@dataclass
class Workload:
    net: pb.NetParameter
    trains: bool = True
    """If not, an iteration is one forward pass in the TEST phase."""
    rate: float = 0.01


class Builder:
    """Each method adds layers, and returns the name of their result."""

    def __init__(self, **inputs):
        self.net = pb.NetParameter()
        shapes = [{"dim": shape} for shape in inputs.values()]
        self.net.layer.add(name="input", type="Input", top=inputs, input_param={"shape": shapes})

    def add(self, kind, *bottoms, in_place=False, **settings):
        name = f"{kind}{len(self.net.layer)}"
        top = bottoms[0] if in_place else name
        self.net.layer.add(name=name, type=kind, bottom=bottoms, top=[top], **settings)
        return top

    def relu(self, x):
        return self.add("ReLU", x, in_place=True)

    def conv_bn(self, x, width, kernel, stride=1, group=1):
        geometry = {"kernel_size": [kernel], "stride": [stride], "pad": [kernel // 2]}
        weights = {"num_output": width, "group": group, "bias_term": False, "weight_filler": XAVIER}
        x = self.add("Convolution", x, convolution_param={**geometry, **weights})
        self.add("BatchNorm", x, in_place=True)
        return self.add("Scale", x, in_place=True, scale_param={"bias_term": True})

    def max_pool(self, x, kernel):
        return self.add("Pooling", x, pooling_param={"kernel_size": kernel, "stride": 2})

    def dense(self, x, width, axis=1):
        settings = {"num_output": width, "axis": axis, "weight_filler": XAVIER}
        return self.add("InnerProduct", x, inner_product_param=settings)

    def scores(self, x, classes=10):
        x = self.add("Pooling", x, pooling_param={"pool": "AVE", "global_pooling": True})
        return self.dense(x, classes)

    def training(self, scores, axis=1):
        self.add("SoftmaxWithLoss", scores, "label", softmax_param={"axis": axis})
        return Workload(self.net)


def shipped(name, **inputs):
    """A shipped training net, with inputs in place of its database if their shapes are given."""
    net = read_net(MODELS / name / f"{name}_train_test.prototxt")
    net.state.phase = pb.TRAIN
    source, *layers = (op.spec for op in in_phase(net, None).ops)
    first = Builder(**inputs).net.layer[0] if inputs else source
    return Workload(pb.NetParameter(layer=[first, *layers]))


def six_convolutions():
    b, x = Builder(data=(32, 3, 32, 32), label=(32,)), "data"
    for width in (24, 48, 96):
        x = x if x == "data" else b.max_pool(x, 2)
        x = b.relu(b.conv_bn(b.relu(b.conv_bn(x, width, 3)), width, 3))
    return b.training(b.scores(x))


def resnet20():
    b = Builder(data=(32, 3, 32, 32), label=(32,))
    x = b.relu(b.conv_bn("data", 16, 3))
    for width in (16, 32, 64):
        for stride in (1 if width == 16 else 2, 1, 1):
            branch = b.conv_bn(b.relu(b.conv_bn(x, width, 3, stride)), width, 3)
            x = b.relu(b.add("Eltwise", branch, x if stride == 1 else b.conv_bn(x, width, 1, 2)))
    return b.training(b.scores(x))


def depthwise():
    b, channels = Builder(data=(32, 3, 32, 32), label=(32,)), 32
    x = b.relu(b.conv_bn("data", channels, 3))
    for width, stride in ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1)):
        x = b.relu(b.conv_bn(x, channels, 3, stride, group=channels))
        x, channels = b.relu(b.conv_bn(x, width, 1)), width
    return b.training(b.scores(x))


def lstm():
    b = Builder(data=(32, 32, 128), cont=(32, 32), label=(32, 32))
    x = b.add("LSTM", "data", "cont", recurrent_param={"num_output": 256, "weight_filler": XAVIER})
    return b.training(b.dense(x, 64, axis=2), axis=2)


def resnet50_scores(b):
    x = b.max_pool(b.relu(b.conv_bn("data", 64, 7, 2)), 3)
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            branch = b.relu(b.conv_bn(b.relu(b.conv_bn(x, width, 1, stride)), width, 3))
            branch = b.conv_bn(branch, 4 * width, 1)
            x = b.relu(b.add("Eltwise", branch, x if block else b.conv_bn(x, 4 * width, 1, stride)))
    return b.scores(x, 1000)


def resnet50_inference():
    resnet50_scores(b := Builder(data=(1, 3, 224, 224)))
    return Workload(b.net, trains=False)


def resnet50_training(batch):
    b = Builder(data=(batch, 3, 224, 224), label=(batch,))
    return b.training(resnet50_scores(b))


WORKLOADS = {
    "lenet": lambda: shipped("lenet"),
    "cifar10_quick": lambda: shipped("cifar10_quick", data=(100, 3, 32, 32), label=(100,)),
    "six_convolutions": six_convolutions,
    "resnet20": resnet20,
    "depthwise": depthwise,
    "lstm": lstm,
    "resnet50_inference": resnet50_inference,
}


def write(workload, name, **settings):
    """Writes a solver file, or a net file if the workload does not train. Returns its path."""
    sgd = {"base_lr": workload.rate, "momentum": 0.9, "weight_decay": 5e-4, "lr_policy": "fixed"}
    solver = pb.SolverParameter(net_param=workload.net, **{**sgd, **settings})
    path = Path(f"{name}_solver.prototxt" if workload.trains else f"{name}.prototxt")
    path.write_text(text_format.MessageToString(solver if workload.trains else workload.net))
    return path


def describe_for_pytorch(workload, net):
    """The layers, with the shapes and the geometry that pycaffe-lite worked out."""
    source, *specs = workload.net.layer
    layers = []
    for spec in specs:
        layer = net.layer_dict[spec.name]
        settings = layer.window._asdict() if layer.window else {}
        for name in ("groups", "method", "axis", "is_global"):
            settings[name.removeprefix("is_")] = getattr(layer, name, None)
        blobs = [blob.shape for blob in layer.blobs]
        wiring = {"type": spec.type, "bottom": list(spec.bottom), "top": spec.top[0]}
        layers.append({**wiring, **settings, "blobs": blobs})
    inputs = {name: net.blobs[name].shape for name in source.top}
    return json.dumps(
        {"inputs": inputs, "layers": layers, "trains": workload.trains, "rate": workload.rate}
    )
