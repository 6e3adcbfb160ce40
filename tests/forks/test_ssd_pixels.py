"""Resizing, distortion and noise, against the OpenCV calls that the fork makes."""

import subprocess

import numpy as np
import pytest
from google.protobuf import text_format

from pycaffe_lite.data.resampling import resample
from pycaffe_lite.data.resizing import Resize
from pycaffe_lite.dialects.ssd.distortion import Distortion
from pycaffe_lite.dialects.ssd.noise import Noise, through_jpeg
from pycaffe_lite.schema import messages as pb

IMAGE = np.random.RandomState(0).randint(0, 256, (3, 36, 48)).astype(np.uint8)
HELPERS = """
import cv2, numpy as np
x = np.ascontiguousarray(np.load("image.npy").transpose(1, 2, 0))
def changed(space, channel, change):
    y = cv2.cvtColor(x, getattr(cv2, "COLOR_BGR2" + space))
    y[..., channel] = change(y[..., channel].copy())
    return cv2.cvtColor(y, getattr(cv2, f"COLOR_{space}2BGR"))
def linear(y, times, plus):
    return cv2.addWeighted(y, times, y, 0, plus)
def jpeg(quality):
    return cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)
"""


class Lowest:
    """In place of a random generator: every change happens, by its lowest amount."""

    def random(self):
        return 0.0

    def uniform(self, low, high):
        return low


def applied(kind, message, text, random=None):
    return kind(text_format.Parse(text, message())).apply(IMAGE, random or np.random.default_rng(0))


def resizings():
    for method in ("LINEAR", "NEAREST", "AREA", "CUBIC", "LANCZOS4"):
        for height, width in ((18, 24), (12, 16), (13, 29), (50, 77), (20, 61), (72, 96), (1, 2)):
            call = f"cv2.resize(x, ({width}, {height}), interpolation=cv2.INTER_{method})"
            yield call, resample(IMAGE, height, width, method), method not in ("LINEAR", "NEAREST")
    fit = "resize_mode: FIT_LARGE_SIZE_AND_PAD height: 30 width: 20 pad_value: [1, 2, 3] pad_mode:"
    for mode, border in (("CONSTANT", 0), ("REPEAT_NEAREST", 1), ("MIRRORED", 4)):
        call = f"cv2.copyMakeBorder(cv2.resize(x, (20, 15)), 7, 8, 0, 0, {border}, value=(1, 2, 3))"
        yield call, applied(Resize, pb.ResizeParameter, f"{fit} {mode}"), 0
    cover = "resize_mode: FIT_SMALL_SIZE height: 20 width: 20"
    yield "cv2.resize(x, (26, 20))", applied(Resize, pb.ResizeParameter, cover), 0


def distortions():
    for text, call, tolerance in [
        ("brightness_prob: 1 brightness_delta: 20.3", "linear(x, 1, -20.3)", 0),
        ("contrast_prob: 1 contrast_lower: 1.25 contrast_upper: 2", "linear(x, 1.25, 0)", 0),
        ("hue_prob: 1 hue_delta: 11.2", "changed('HSV', 0, lambda h: linear(h, 1, -11.2))", 1),
        (
            "saturation_prob: 1 saturation_lower: 1.25 saturation_upper: 2",
            "changed('HSV', 1, lambda s: linear(s, 1.25, 0))",
            1,
        ),
    ]:
        yield call, applied(Distortion, pb.DistortionParameter, text, Lowest()), tolerance


def noises():
    yield "jpeg(95)", through_jpeg(IMAGE), 0
    for text, call, tolerance in [
        ("decolorize: true", "np.dstack([cv2.cvtColor(x, cv2.COLOR_BGR2GRAY)] * 3)", 1),
        ("gauss_blur: true", "cv2.GaussianBlur(x, (7, 7), 1.5)", 1),
        ("hist_eq: true", "changed('YCrCb', 0, cv2.equalizeHist)", 2),
        ("jpeg: 40", "jpeg(40)", 0),
        ("erode: true", "cv2.erode(x, cv2.getStructuringElement(2, (3, 3)))", 0),
        ("posterize: true inverse: true", "cv2.bitwise_not(x & 192 | 32)", 0),
        ("convert_to_hsv: true", "cv2.cvtColor(x, cv2.COLOR_BGR2HSV)", 0),
    ]:
        yield call, applied(Noise, pb.NoiseParameter, text), tolerance


@pytest.mark.parametrize("family", [resizings, distortions, noises])
def test_pixels_are_opencvs_within_its_rounding(family, opencv4):
    calls, found, tolerances = zip(*family(), strict=True)
    np.save("image.npy", IMAGE)
    script = f"{HELPERS}np.savez('results.npz', {', '.join(calls)})"
    subprocess.run([opencv4.python, "-I", "-c", script], check=True)
    with np.load("results.npz") as results:
        expected = [x.transpose(2, 0, 1).astype(int) for x in results.values()]
    errors = [abs(a - b).max() for a, b in zip(found, expected, strict=True)]
    assert not [x for x in zip(calls, errors, tolerances, strict=True) if x[1] > x[2]]


def test_salt_lands_on_about_its_fraction_of_the_pixels():
    text = "saltpepper: true saltpepper_param { fraction: 0.25 value: [1, 2, 3] }"
    salted = applied(Noise, pb.NoiseParameter, text)
    is_hit = (salted != IMAGE).any(0)
    assert (salted[:, is_hit].T == [1, 2, 3]).all()
    assert is_hit.mean() == pytest.approx(1 - np.exp(-0.25), abs=0.02)  # Some land on others.
