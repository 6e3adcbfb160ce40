"""Image files of each kind that people have, and of some that few do."""

import struct
import zlib
from functools import cache
from io import BytesIO

import cv2
import numpy as np
from PIL import Image

DEEP = np.random.RandomState(0).randint(0, 2**16, (21, 34, 4)).astype(np.uint16)
DEEP[0] = DEEP[0, :, :1]  # Grey pixels, which libpng treats apart.
BYTES = (DEEP >> 8).astype(np.uint8)


def saved(mode, kind, **options):
    image, content = Image.fromarray(BYTES), BytesIO()
    image = image if "A" in mode else image.convert("RGB")
    image.convert(mode, palette=Image.Palette.ADAPTIVE).save(content, kind, **options)
    return content.getvalue()


def written(extension, pixels):
    return cv2.imencode(f".{extension}", pixels)[1].tobytes()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def chunk(name, content):
    checksum = struct.pack(">I", zlib.crc32(name + content))
    return struct.pack(">I", len(content)) + name + content + checksum


def with_chunk(png, extra):
    """Just after the header."""
    return png[:33] + extra + png[33:]


def deep_png(pixels, color_type):
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, color_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def netpbm(magic, pixels, largest):
    header = b"%s\n%d %d\n%d\n" % (magic, *pixels.shape[1::-1], largest)
    if magic in (b"P2", b"P3"):
        return header + " ".join(map(str, pixels.ravel())).encode() + b"\n"
    return header + pixels.astype(">u2" if largest > 255 else "u1").tobytes()


def bmp_of_16_bits(masks):
    masks = struct.pack(f"<{len(masks)}I", *masks)
    info = struct.pack("<IiiHHI20x", 40, 34, 21, 1, 16, 3 if masks else 0) + masks
    return struct.pack("<2s8xI", b"BM", 14 + len(info)) + info + DEEP[..., 0].tobytes()


@cache
def files():
    found = {}
    for extension, kind, modes in [
        ("jpg", "JPEG", "L RGB CMYK"),
        ("png", "PNG", "1 L LA P RGB RGBA"),
        ("bmp", "BMP", "1 L P RGB RGBA"),
        ("tif", "TIFF", "1 L LA P RGB RGBA CMYK"),
        ("webp", "WEBP", "RGB RGBA"),
        ("pnm", "PPM", "1 L RGB"),
        ("gif", "GIF", "L P"),
        ("jp2", "JPEG2000", "L RGB RGBA"),
    ]:
        found |= {f"{mode}.{extension}": saved(mode, kind) for mode in modes.split()}
    for number in range(10):
        found[f"turned {number}.jpg"] = saved("RGB", "JPEG", exif=turned(number))
    for extension, kind in [("png", "PNG"), ("webp", "WEBP"), ("tif", "TIFF")]:
        found[f"turned.{extension}"] = saved("RGB", kind, exif=turned(6))
    for name, pixels in [("grey", DEEP[..., 0]), ("colour", DEEP[..., :3]), ("alpha", DEEP)]:
        found |= {f"deep {name}.{kind}": written(kind, pixels) for kind in ("png", "tif")}
    for name in ("RGB", "P", "RGBA", "L", "deep colour"):
        for gamma in (45455, 55556, 100000):
            extra = chunk(b"gAMA", struct.pack(">I", gamma))
            found[f"{name} gamma {gamma}.png"] = with_chunk(found[f"{name}.png"], extra)
    for magic, pixels in [(b"P5", DEEP[..., 0]), (b"P6", DEEP[..., :3])]:
        for largest in (100, 1023, 65535):
            found[f"{magic.decode()} {largest}.pnm"] = netpbm(magic, pixels % largest, largest)
    return found | {
        "progressive.jpg": saved("RGB", "JPEG", progressive=True),
        "full chroma.jpg": saved("RGB", "JPEG", subsampling=0),
        "not YCbCr.jpg": saved("RGB", "JPEG", keep_rgb=True),
        "two pictures.jpg": saved(
            "RGB", "MPO", save_all=True, append_images=[Image.new("L", (2, 2))]
        ),
        "junk at the end.jpg": found["RGB.jpg"] + b"junk",
        "junk between parts.jpg": found["RGB.jpg"].replace(b"\xff\xdb", b"junk\xff\xdb", 1),
        "junk for EXIF.jpg": saved("RGB", "JPEG", exif=b"Exif\0\0junk"),
        "cut EXIF.jpg": saved("RGB", "JPEG", exif=turned(6)[:-3]),
        "turned by XMP.jpg": saved("RGB", "JPEG", xmp=b'<x tiff:Orientation="6"/>'),
        "sRGB.png": with_chunk(found["RGB.png"], chunk(b"sRGB", b"\0")),
        "bad comment.png": with_chunk(found["RGB.png"], chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)),
        "long comment.png": with_chunk(
            found["RGB.png"], chunk(b"zTXt", b"a\0\0" + zlib.compress(b"b" * 2**21))
        ),
        "clear palette.png": saved("P", "PNG", transparency=bytes(range(200))),
        "clear colour.png": saved("RGB", "PNG", transparency=tuple(BYTES[1, 1, :3].tolist())),
        "clear grey.png": saved("L", "PNG", transparency=int(BYTES[0, 0, 0])),
        "four bits.png": saved("P", "PNG", bits=4),
        "deep grey alpha.png": deep_png(DEEP[..., :2], 4),
        "clear.gif": saved("P", "GIF", transparency=3),
        "alpha.bmp": written("bmp", BYTES),
        "555.bmp": bmp_of_16_bits([]),
        "565.bmp": bmp_of_16_bits([0xF800, 0x07E0, 0x001F]),
        "packed.tif": saved("RGB", "TIFF", compression="tiff_lzw"),
        "alpha.tif": written("tif", BYTES),
        "float.tif": written("tif", DEEP[..., 0].astype(np.float32) / 999),
        "signed.tif": written("tif", DEEP[..., 0].astype(np.int16)),
        "lossless.webp": saved("RGB", "WEBP", lossless=True),
        "text.pnm": netpbm(b"P3", BYTES[..., :3], 255),
        "text 100.pnm": netpbm(b"P2", BYTES[..., 0] % 100, 100),
        "text deep.pnm": netpbm(b"P2", DEEP[..., 0] % 1023, 1023),
        "colour.ras": written("ras", BYTES[..., :3]),
    }
