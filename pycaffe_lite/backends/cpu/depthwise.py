"""Convolution with one filter for each channel. Channels go across lanes; threads own images."""

from functools import lru_cache

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import (
    channels_last_input,
    channels_last_output,
    padded_input,
    padded_sums,
)
from pycaffe_lite.backends.cpu.loops import CACHED_PLANS, Layout, layout, offsets, windows
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, peek, store
from pycaffe_lite.backends.cpu.team import parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.window import Window


def applies(w: Array, groups: int) -> bool:
    return bool(1 < groups == len(w) and w.shape[1] == 1)


def convolve(x: Array, w: Array, bias: Array | None, y: Array, window: Window) -> None:
    x = channels_last_input("input", padded_input(x, window, y.shape[2:]))
    bias = np.zeros(len(w), np.float32) if bias is None else bias
    with channels_last_output("output", y) as y:
        tables = _tables(layout(x), layout(y), window)
        _gather(parts_for(y.size), flat(x), _by_tap(w), bias, flat(y), *tables)


def input_grad(dy: Array, w: Array, dx: Array, window: Window) -> None:
    dy = channels_last_input("input", dy)
    with padded_sums(dx, window, dy.shape[2:]) as sums:
        tables = _tables(layout(sums), layout(dy), window)
        _scatter(parts_for(dy.size), flat(dy), _by_tap(w), flat(sums), len(dy), *tables)


def weight_grad(x: Array, dy: Array, dw: Array, window: Window) -> None:
    x = channels_last_input("input", padded_input(x, window, dy.shape[2:]))
    dy = channels_last_input("output", dy)
    places, taps = _tables(layout(x), layout(dy), window)
    sums = np.zeros((len(dy), len(taps), len(dw)), np.float32)
    _correlate(parts_for(dy.size), flat(x), flat(dy), flat(sums), len(dy), places, taps)
    dw += sums.sum(axis=0).T.reshape(dw.shape)


def _by_tap(w: Array) -> Array:
    return w.reshape(len(w), -1).T.ravel()


@lru_cache(CACHED_PLANS)
def _tables(x: Layout, y: Layout, window: Window) -> tuple[Array, Array]:
    """Where each window starts, and where its taps lie from there."""
    walk = windows(x, 1, window, y)
    return offsets(walk.positions), offsets(walk.taps)


@parallel
def _gather(
    part: int, parts: int, x: Array, w: Array, bias: Array, y: Array, places: Array, taps: Array
) -> None:
    channels = len(bias)
    for position in range(*share(len(places), part, parts)):
        for c in range(0, channels, LANES):
            at, lanes = peek(places, 0, position) + c, channels - c
            total = load(bias, c, lanes)
            for tap in range(len(taps)):
                value = load(x, at + peek(taps, 0, tap), lanes)
                total = multiply_add(value, load(w, tap * channels + c, lanes), total)
            store(y, position * channels + c, lanes, total)


@parallel
def _scatter(
    part: int, parts: int, dy: Array, w: Array, dx: Array, images: int, places: Array, taps: Array
) -> None:
    channels, per_image = len(w) // len(taps), len(places) // images
    first, end = share(images, part, parts)
    for position in range(first * per_image, end * per_image):
        for c in range(0, channels, LANES):
            lanes = channels - c
            grad = load(dy, position * channels + c, lanes)
            for tap in range(len(taps)):
                at = peek(places, 0, position) + peek(taps, 0, tap) + c
                weight = load(w, tap * channels + c, lanes)
                store(dx, at, lanes, multiply_add(grad, weight, load(dx, at, lanes)))


@parallel
def _correlate(
    part: int, parts: int, x: Array, dy: Array, sums: Array, images: int, places: Array, taps: Array
) -> None:
    channels, per_image = len(dy) // len(places), len(places) // images
    first, end = share(images, part, parts)
    for position in range(first * per_image, end * per_image):
        image_sums = position // per_image * len(taps) * channels
        for c in range(0, channels, LANES):
            lanes = channels - c
            grad = load(dy, position * channels + c, lanes)
            for tap in range(len(taps)):
                value = load(x, peek(places, 0, position) + peek(taps, 0, tap) + c, lanes)
                at = image_sums + tap * channels + c
                store(sums, at, lanes, multiply_add(grad, value, load(sums, at, lanes)))
