"""Convolution with one filter for each channel. Channels go across lanes; threads own images."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.channels import total
from pycaffe_lite.backends.cpu.copying import (
    channels_last_input,
    channels_last_output,
    clear,
    copy,
    padded_input,
    padded_sums,
)
from pycaffe_lite.backends.cpu.finishing import Finish, finish_with, store_finished
from pycaffe_lite.backends.cpu.loops import Layout, layout, offsets, pitch_of, reversal, windows
from pycaffe_lite.backends.cpu.recording import plain
from pycaffe_lite.backends.cpu.remembering import remembered
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, peek, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, scratch, spanned
from pycaffe_lite.backends.window import Window

_STRIP = 8


def applies(w: Array, groups: int) -> bool:
    return bool(1 < groups == w.shape[0] and w.shape[1] == 1)


def convolve(x: Array, w: Array, bias: Array | None, y: Array, window: Window) -> None:
    finish = finish_with(len(w)) if bias is None else plain(finish_with, len(w), 1, bias)
    with channels_last_output("output", y) as y:
        convolve_packed(x, plain(by_tap, w), y, window, finish)


def convolve_packed(x: Array, w: Array, y: Array, window: Window, finish: Finish) -> None:
    x = channels_last_input("input", padded_input(x, window, y.shape[2:]))
    tables = _tables(layout(x), layout(y), window)
    _gather(parts_for(y.size), flat(x), w, spanned(y), pitch_of(y), finish, *tables)


def input_grad(dy: Array, w: Array, dx: Array, window: Window) -> None:
    if reverse := reversal(window, dx.shape[2:], dy.shape[2:]):
        convolve(dy, w.reshape(len(w), -1)[:, ::-1], None, dx, reverse)
        return
    dy = channels_last_input("input", dy)
    with padded_sums(dx, window, dy.shape[2:]) as sums:
        tables = _tables(layout(sums), layout(dy), window)
        _scatter(parts_for(dy.size), flat(dy), plain(by_tap, w), flat(sums), len(dy), *tables)


def weight_grad(x: Array, dy: Array, dw: Array, window: Window) -> None:
    x = channels_last_input("input", padded_input(x, window, dy.shape[2:]))
    dy = channels_last_input("output", dy)
    places, taps = _tables(layout(x), layout(dy), window)
    sums = scratch("sums", len(dy) * dw.size).reshape(len(dy), len(taps), len(dw))
    _correlate(parts_for(dy.size), flat(x), flat(dy), flat(sums), len(dy), places, taps)
    copy(total(sums).T, dw.reshape(len(dw), -1), add=True)


def by_tap(w: Array) -> Array:
    return w.reshape(len(w), -1).T.flatten()


@remembered
def _tables(x: Layout, y: Layout, window: Window) -> tuple[Array, Array]:
    """Where each window starts, and where its taps lie from there."""
    walk = windows(x, 1, window, y)
    return offsets(walk.positions), offsets(walk.taps)


@parallel
def _gather(
    part: Part, x: Array, w: Array, y: Array, pitch: int, finish: Finish, places: Array, taps: Array
) -> None:
    """Four positions share each load of w. Where fewer are left, the last is done again."""
    channels = len(w) // len(taps)
    first, end = share(len(places), part)
    for p0 in range(first, end, 4):
        p1, p2, p3 = min(p0 + 1, end - 1), min(p0 + 2, end - 1), min(p0 + 3, end - 1)
        at0, at1, at2, at3 = places[p0], places[p1], places[p2], places[p3]
        for c in range(0, channels, LANES):
            lanes = channels - c
            sum0 = sum1 = sum2 = sum3 = zeros(1)
            for tap in range(len(taps)):
                weight, step = load(w, tap * channels + c, lanes), peek(taps, 0, tap) + c
                sum0 = multiply_add(load(x, at0 + step, lanes), weight, sum0)
                sum1 = multiply_add(load(x, at1 + step, lanes), weight, sum1)
                sum2 = multiply_add(load(x, at2 + step, lanes), weight, sum2)
                sum3 = multiply_add(load(x, at3 + step, lanes), weight, sum3)
            store_finished(y, p0 * pitch + c, lanes, sum0, finish, c)
            store_finished(y, p1 * pitch + c, lanes, sum1, finish, c)
            store_finished(y, p2 * pitch + c, lanes, sum2, finish, c)
            store_finished(y, p3 * pitch + c, lanes, sum3, finish, c)


@parallel
def _scatter(
    part: Part, dy: Array, w: Array, dx: Array, images: int, places: Array, taps: Array
) -> None:
    channels, per_image = len(w) // len(taps), len(places) // images
    first, end = share(images, part)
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
    part: Part, x: Array, dy: Array, sums: Array, images: int, places: Array, taps: Array
) -> None:
    """Three taps share each load of dy, and keep their sums in registers for a strip."""
    channels, per_image, last = len(dy) // len(places), len(places) // images, len(taps) - 1
    for image in range(*share(images, part)):
        end, size = (image + 1) * per_image, len(taps) * channels
        clear(sums, image * size, (image + 1) * size)
        for first in range(image * per_image, end, _STRIP):
            for c in range(0, channels, LANES):
                lanes, to = channels - c, image * len(taps) * channels + c
                for t0 in range(0, len(taps), 3):
                    t1, t2 = min(t0 + 1, last), min(t0 + 2, last)
                    step0, step1, step2 = taps[t0] + c, taps[t1] + c, taps[t2] + c
                    sum0 = load(sums, to + t0 * channels, lanes)
                    sum1 = load(sums, to + t1 * channels, lanes)
                    sum2 = load(sums, to + t2 * channels, lanes)
                    for position in range(first, min(first + _STRIP, end)):
                        grad = load(dy, position * channels + c, lanes)
                        at = peek(places, 0, position)
                        sum0 = multiply_add(load(x, at + step0, lanes), grad, sum0)
                        sum1 = multiply_add(load(x, at + step1, lanes), grad, sum1)
                        sum2 = multiply_add(load(x, at + step2, lanes), grad, sum2)
                    store(sums, to + t0 * channels, lanes, sum0)
                    store(sums, to + t1 * channels, lanes, sum1)
                    store(sums, to + t2 * channels, lanes, sum2)
