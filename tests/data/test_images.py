"""Image files give the pixels that OpenCV, and so Caffe, finds in them."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.data.images import decode_image, encode_image, resize_image
from tests.data.image_files import BYTES, chunk, files
from tests.data.samples import image_data
from tests.support import make_net, write

MODES = {True: cv2.IMREAD_COLOR, False: cv2.IMREAD_GRAYSCALE, None: cv2.IMREAD_UNCHANGED}
GREY_WITHIN_ONE = ("deep colour gamma 45455.png", "deep colour gamma 55556.png", "alpha.bmp")
"""libpng has coarse tables for the first two. Versions of OpenCV differ on the last."""


def opencvs(content, color):
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), MODES[color])
    return None if pixels is None else np.atleast_3d(pixels).transpose(2, 0, 1)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("color", MODES)
def test_each_kind_of_file_has_opencvs_pixels(color):
    for name, content in files().items():
        if (expected := opencvs(content, color)) is None:
            with pytest.raises(caffe.CaffeError, match="do not convert to bytes"):
                decode_image(content, color)
        else:
            slack = int(color is False and name in GREY_WITHIN_ONE)
            found = decode_image(content, color)
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
            assert np.abs(found.astype(float) - expected).max() <= slack, name


def test_resizing_is_opencvs():
    random = np.random.RandomState(0)
    sizes = [random.randint(1, limit, 4) for limit in (4, 30, 300) for _ in range(50)]
    for height, width, *new in [*sizes, (64, 48, 32, 24), (9, 9, 9, 9)]:
        image = random.randint(0, 256, (height, width, random.choice([1, 3])), np.uint8)
        found = resize_image(image.transpose(2, 0, 1), *new).transpose(1, 2, 0)
        np.testing.assert_array_equal(
            found, np.atleast_3d(cv2.resize(image, new[::-1])), strict=True
        )


@pytest.mark.parametrize("extension", ["jpg", "png", "bmp", "tif", "webp", "pnm"])
@pytest.mark.parametrize("channels", [1, 3])
def test_encoding_keeps_what_opencvs_does(extension, channels):
    theirs = cv2.imencode(f".{extension}", BYTES[..., :channels])[1].tobytes()
    ours = encode_image(BYTES[..., :channels].transpose(2, 0, 1), extension)
    np.testing.assert_array_equal(opencvs(ours, None), opencvs(theirs, None))


def test_cut_jpegs_give_caffes_batch(real_caffe, caplog):
    """In grey, since Caffe's own JPEG library stretches colours in another way."""
    cuts = [1, 2, 3, 50, 300]
    for cut in cuts:
        Path(f"{cut}.jpg").write_bytes(files()["RGB.jpg"][:-cut])
    write("list.txt", "".join(f"{cut}.jpg 0\n" for cut in cuts))
    net = image_data("is_color: false", batch=len(cuts), root="")
    ((_, expected),) = real_caffe.probe([{"net": net}])
    np.testing.assert_array_equal(make_net(net).forward()["data"], expected["blob data"])
    assert "line 5: '300.jpg': this JPEG ends early" in caplog.text


@pytest.mark.parametrize("name", ["RGB.jpg", "CMYK.jpg", "progressive.jpg", "turned 6.jpg"])
def test_a_jpeg_without_its_last_two_bytes_loses_nothing(name):
    whole = files()[name]
    np.testing.assert_array_equal(decode_image(whole[:-2], True), opencvs(whole, True))


@pytest.mark.parametrize("name", ["RGB.jpg", "RGB.png", "RGB.bmp", "P6 1023.pnm", "RGB.webp"])
def test_a_file_that_is_cut_before_its_pixels(name):
    with pytest.raises(caffe.CaffeError, match="it is damaged"):
        decode_image(files()[name][:100])


def test_a_png_with_a_wrong_checksum():
    with pytest.raises(caffe.CaffeError, match="IDAT chunk"):
        decode_image((png := files()["RGB.png"])[:-16] + bytes(4) + png[-12:])


def test_the_limit_on_pixels_is_ours(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode_image(files()["RGB.jpg"]).shape == (3, 21, 34)
    png, vast = files()["RGB.png"], struct.pack(">IIBBBBB", 2**16, 2**16, 8, 2, 0, 0, 0)
    with pytest.raises(caffe.CaffeError, match="more than the 1,073,741,824 pixels"):
        decode_image(png[:8] + chunk(b"IHDR", vast) + png[33:])


def test_a_url_that_cannot_be_read_is_named():
    with pytest.raises(caffe.CaffeError, match=r"cannot read file://\S+/absent\.png"):
        caffe.io.load_image(Path("absent.png").absolute().as_uri())
