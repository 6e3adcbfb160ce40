"""Small annotated databases, and nets that read them."""

import numpy as np

from pycaffe_lite.data.annoset import encode_scene
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.images import encode_image
from pycaffe_lite.schema import messages as pb
from tests.support import layer

AUGMENTED = """
    mirror: true  mean_value: 100  scale: 0.01  emit_constraint { emit_type: CENTER }
    resize_param { height: 16 width: 16 interp_mode: [LINEAR, AREA, NEAREST, CUBIC, LANCZOS4] }
    distort_param { brightness_prob: 0.5 brightness_delta: 32 hue_prob: 0.5 hue_delta: 18 }
    expand_param { prob: 0.5 max_expand_ratio: 2 }"""
SAMPLER = """batch_sampler {
    sampler { min_scale: 0.5 min_aspect_ratio: 0.5 max_aspect_ratio: 2 }
    sample_constraint { min_jaccard_overlap: 0.1 } max_sample: 1 max_trials: 9 }"""


def write_scenes(path="scenes", count=7, size=(40, 60), encoding=None, classes=1):
    """Black images, each with one white block. Returns the blocks' boxes, in fractions."""
    random, (height, width) = np.random.RandomState(0), size
    records, boxes = [], []
    for number in range(count):
        sides = random.randint(min(size) // 4, min(size) // 2, 2)
        (x1, y1) = corner = random.randint(0, np.subtract((width, height), sides))
        x2, y2 = corner + sides
        image = np.zeros((3, *size), np.uint8)
        image[:, y1:y2, x1:x2] = 255
        content = encode_image(image, encoding) if encoding else image.tobytes()
        datum = pb.Datum(channels=3, height=height, width=width, data=content)
        datum.encoded = bool(encoding)
        boxes.append(np.divide([x1, y1, x2, y2], [width, height] * 2))
        objects = [(1 + number % classes, boxes[-1], False)]
        records.append((b"%08d" % number, encode_scene(datum, objects)))
    write_database(path, records)
    return np.array(boxes)


def annotated(transform="", settings="", batch=4, source="scenes", reading=""):
    blocks = f"""transform_param {{ {transform} }} annotated_data_param {{ {settings} }}
        data_param {{ source: "{source}" backend: LMDB batch_size: {batch} {reading} }}"""
    return layer("AnnotatedData", "", "data label", blocks)
