"""Draws what a detector finds in a picture. The model is an export with `--preprocess`.

Usage: python draw_boxes.py MODEL.onnx LABEL_MAP PICTURE OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from google.protobuf import text_format
from PIL import Image, ImageDraw, ImageOps
from pycaffe_lite.proto import caffe_pb2

LEAST_SCORE, SHOWN_SIDE = 0.5, 512


def detect(model, picture):
    """Rows of (image, label, score, x1, y1, x2, y2), with corners in fractions of the picture."""
    session = onnxruntime.InferenceSession(model)
    (data,) = session.get_inputs()
    # The file takes any size, but remembers the one that it was trained on.
    training = session.get_modelmeta().custom_metadata_map[f"transform_param:{data.name}"]
    size = text_format.Parse(training, caffe_pb2.TransformationParameter()).resize_param
    resized = picture.resize((size.width, size.height), Image.Resampling.BILINEAR)
    pixels = np.asarray(resized, np.float32)
    batch = pixels[None, :, :, ::-1].transpose(0, 3, 1, 2)  # Caffe's order is blue, green, red.
    rows = session.run(None, {data.name: batch})[0][0, 0]
    return rows[rows[:, 2] >= LEAST_SCORE]


def main(model, label_map, source, output):
    items = text_format.Parse(Path(label_map).read_text("utf-8-sig"), caffe_pb2.LabelMap()).item
    names = {item.label: item.display_name or item.name for item in items}
    picture = ImageOps.exif_transpose(Image.open(source)).convert("RGB")
    shown = ImageOps.contain(picture, (SHOWN_SIDE, SHOWN_SIDE))
    pen = ImageDraw.Draw(shown)
    for _, label, score, *corners in detect(model, picture):
        x1, y1, x2, y2 = np.clip(corners, 0, 1) * (shown.size * 2)
        caption = f"{names[int(label)]}: {score:.2f}"
        pen.rectangle((x1, y1, x2, y2), outline="yellow", width=2)
        pen.text((x1, max(0, y1 - 20)), caption, "yellow", font_size=16)
        print(f"{caption} at {np.round(np.multiply(corners, picture.size * 2)).astype(int)}")
    shown.save(output)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
