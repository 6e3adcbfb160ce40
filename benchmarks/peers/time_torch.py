"""Times LeNet iterations in eager PyTorch: channels-last, fused SGD, data in memory.

Usage: time_torch.py THREADS ITERATIONS
"""

import sys
from time import perf_counter

import torch
from reporting import report
from torch import nn

torch.set_num_threads(int(sys.argv[1]))
iterations = int(sys.argv[2])
net = nn.Sequential(
    *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Flatten()),
    *(nn.Linear(800, 500), nn.ReLU(inplace=True), nn.Linear(500, 10)),
).to(memory_format=torch.channels_last)
optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True)
images = torch.rand(64, 1, 28, 28).to(memory_format=torch.channels_last)
labels = torch.randint(10, (64,))


def train(steps):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        optimizer.step()


train(iterations // 5)
start = perf_counter()
train(iterations)
report(perf_counter() - start, iterations)
