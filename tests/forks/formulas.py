"""What each layer computes, written the slow and obvious way."""

from itertools import product
from math import ceil, exp, floor, sqrt

import numpy as np


def per_channel(values):
    return np.reshape(values, (-1, 1, 1))


def batch_norm(x, scale, shift, eps, mean=None, variance=None):
    if mean is None:
        mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    normalized = (x - per_channel(mean)) / np.sqrt(per_channel(variance) + eps)
    return normalized * per_channel(scale) + per_channel(shift)


def depthwise(x, w, b):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,cij->nchw", windows, w[:, 0]) + per_channel(b)


def bilinear(x, height, width):
    def stretch(line, size):
        return np.interp(np.linspace(0, len(line) - 1, size), range(len(line)), line)

    return np.apply_along_axis(stretch, 2, np.apply_along_axis(stretch, 3, x, width), height)


def unpool(x, mask, height, width):
    y = np.zeros((*x.shape[:2], height, width))
    for index in np.ndindex(x.shape):
        y[*index[:2], *divmod(int(mask[index]), width)] = x[index]
    return y


def smooth_l1(a, b, inner=1, outer=1, sigma=1):
    d = abs(inner * (a - b))
    costs = np.where(d < 1 / sigma**2, (sigma * d) ** 2 / 2, d - 0.5 / sigma**2)
    return (outer * costs).sum() / len(a)


def roi_pool(x, regions, down, across, scale):
    def part(first, last, bins, i):
        first, last = (int(n * scale + (0.5 if n > 0 else -0.5)) for n in (first, last))
        step = max(last - first + 1, 1) / bins
        return slice(max(0, first + floor(i * step)), max(0, first + ceil((i + 1) * step)))

    y = np.zeros((len(regions), x.shape[1], down, across))
    for r, c, i, j in np.ndindex(y.shape):
        image, x1, y1, x2, y2 = regions[r].ravel()
        values = x[int(image), c, part(y1, y2, down, i), part(x1, x2, across, j)]
        y[r, c, i, j] = values.max() if values.size else 0
    return y


def priors(grid, image, step, sizes, variances, offset=0.5, limits=(None, None)):
    boxes = [
        ((column + offset) * step[1] + side * w / 2) / image[1]
        if axis == "x"
        else ((row + offset) * step[0] + side * h / 2) / image[0]
        for (row, column), (w, h), side, axis in product(np.ndindex(grid), sizes, (-1, 1), "xy")
    ]
    return np.array([[np.clip(boxes, *limits), np.resize(variances, len(boxes))]])


def oblong(side, ratio):
    return side * sqrt(ratio), side / sqrt(ratio)


def decode(offsets, prior, coding):
    x1, y1, x2, y2 = prior
    w, h = x2 - x1, y2 - y1
    if coding != "CENTER_SIZE":
        return prior + offsets * ([w, h, w, h] if coding == "CORNER_SIZE" else 1)
    x, y = (x1 + x2) / 2 + offsets[0] * w, (y1 + y2) / 2 + offsets[1] * h
    w, h = w * exp(offsets[2]), h * exp(offsets[3])
    return np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2])


def overlap(a, b):
    w, h = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return w * h / (areas - w * h) if min(w, h) > 0 else 0


def detect(offsets, scores, priors, p):
    """`p` is a DetectionOutputParameter."""
    priors, variances = priors.reshape(2, -1, 4)
    coding, nms = p.DESCRIPTOR.fields_by_name["code_type"].enum_type, p.nms_param
    threshold = p.confidence_threshold if p.HasField("confidence_threshold") else -np.inf
    rows = []
    for image in range(len(offsets)):
        found = []
        for label in sorted(set(range(p.num_classes)) - {p.background_label_id}):
            own = scores[image, label :: p.num_classes]
            moves = offsets[image].reshape(len(priors), -1, 4)[:, 0 if p.share_location else label]
            moves = moves if p.variance_encoded_in_target else moves * variances
            ranked = sorted(np.flatnonzero(own > threshold), key=lambda i: -own[i])
            kept, limit = [], nms.nms_threshold
            for i in ranked[: nms.top_k] if nms.top_k > 0 else ranked:
                box = decode(moves[i], priors[i], coding.values_by_number[p.code_type].name)
                box = box.clip(0, 1) if p.clip else box
                if all(overlap(box, row[3:]) <= limit for row in kept):
                    kept.append([image, label, own[i], *box])
                    limit *= nms.eta if limit > 0.5 else 1
            found += kept
        if p.keep_top_k > 0:
            found = sorted(found, key=lambda row: -row[2])[: p.keep_top_k]
        rows += sorted(found, key=lambda row: row[1])
    return np.array([[rows or [[image] + [-1] * 6 for image in range(len(offsets))]]])
