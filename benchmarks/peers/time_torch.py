"""Times a net in eager PyTorch at its best: channels-last, fused SGD, data already in memory.

Usage: time_torch.py LAYERS.json [gpu] [tf32] [channels_first] SECONDS
speed.py and gpu.py write the first.
"""

import json
import sys
from pathlib import Path

import torch
from reporting import megabytes, report
from torch import nn

memory_after_imports = megabytes("VmRSS")


class Sum(nn.Module):
    def forward(self, a, b):
        return a + b


class Recurrent(nn.LSTM):
    def forward(self, x, cont):
        return super().forward(x)[0]


class Concat(nn.Module):
    def forward(self, *parts):
        return torch.cat(parts, 1)


class Loss(nn.Module):
    def forward(self, scores, labels):
        if scores.ndim == 4:
            return nn.functional.cross_entropy(scores, labels)
        return nn.functional.cross_entropy(scores.flatten(0, -2), labels.flatten())


def module(layer):
    kind, blobs = layer["type"], layer["blobs"]
    if kind == "Convolution":
        filters, channels, *kernel = blobs[0]
        geometry = {"stride": layer["stride"], "padding": layer["pad"], "groups": layer["groups"]}
        return nn.Conv2d(
            channels * layer["groups"], filters, kernel, bias=len(blobs) > 1, **geometry
        )
    if kind == "Pooling" and layer["global"]:
        return nn.AdaptiveAvgPool2d(1)
    if kind == "Pooling":
        pool = nn.MaxPool2d if layer["method"] == "MAX" else nn.AvgPool2d
        return pool(layer["kernel"], layer["stride"], layer["pad"], ceil_mode=True)
    return {
        "InnerProduct": lambda: nn.Sequential(
            nn.Flatten(layer["axis"]), nn.Linear(*blobs[0][::-1])
        ),
        "BatchNorm": lambda: nn.BatchNorm2d(*blobs[0]),
        "Scale": nn.Identity,  # PyTorch's BatchNorm includes it.
        "ReLU": lambda: nn.ReLU(inplace=True),
        "PReLU": lambda: nn.PReLU(*blobs[0]),
        "LRN": lambda: nn.LocalResponseNorm(5),
        "Dropout": nn.Dropout,
        "Eltwise": Sum,
        "Concat": Concat,
        "EuclideanLoss": nn.MSELoss,
        "LSTM": lambda: Recurrent(blobs[0][1], blobs[-1][1]),
        "SoftmaxWithLoss": Loss,
    }[kind]()


path, *options, seconds = sys.argv[1:]
order = torch.contiguous_format if "channels_first" in options else torch.channels_last
device, gpu = "cpu", []
if "gpu" in options:
    device, gpu = "cuda", [torch.cuda.synchronize, torch.cuda.memory_reserved]
    torch.backends.cudnn.benchmark = True
    for products in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):
        products.fp32_precision = "tf32" if "tf32" in options else "ieee"

job = json.loads(Path(path).read_text())
modules = nn.ModuleList(map(module, job["layers"])).to(device, memory_format=order)
modules.train(job["trains"])
optimizer = torch.optim.SGD(modules.parameters(), job["rate"], 0.9, weight_decay=5e-4, fused=True)
inputs = {
    name: torch.rand(shape).mul(10 if name == "label" else 1).to(device)
    for name, shape in job["inputs"].items()
}
for name, values in inputs.items():
    if name.endswith("label"):
        inputs[name] = values.long()
    elif values.ndim == 4:
        inputs[name] = values.to(memory_format=order)


last_reader = {name: layer for layer in job["layers"] for name in layer["bottom"]}


def forward():
    blobs = dict(inputs)
    for layer, run in zip(job["layers"], modules, strict=True):
        # Dropping a value after its last use frees it, as a hand-written model would.
        bottoms = [blobs.pop(n) if last_reader[n] is layer else blobs[n] for n in layer["bottom"]]
        blobs[layer["top"]] = run(*bottoms)
    return sum(blobs.values()) if len(blobs) > 1 else blobs[layer["top"]]


def train(steps):
    for _ in range(steps):
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()


@torch.inference_mode()
def infer(passes):
    for _ in range(passes):
        forward()


report(train if job["trains"] else infer, float(seconds), memory_after_imports, *gpu)
