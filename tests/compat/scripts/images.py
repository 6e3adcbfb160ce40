import functools
from pathlib import Path

import caffe
import numpy as np
from caffe import io

from common import build, given, random, see, small_net

if hasattr(io, "skimage"):  # Caffe 1.0 uses a keyword that scikit-image has since respelled.
    imread = io.skimage.io.imread
    io.skimage.io.imread = lambda name, as_grey: imread(name, as_gray=as_grey)

for name in ("gray.png", "rgb.png", "rgba.png"):
    see(name, {color: io.load_image(name, color) for color in (True, False)})
for channels in (1, 3, 4):
    image = 9 * random.rand(23, 17, channels).astype("f") - 2
    resize = functools.partial(io.resize_image, image)
    for size in ((40, 31), (7, 5), (9, 33), (23, 17), (1, 2)):
        see(f"resize {channels} {size}", {order: resize(size, order) for order in range(6)})
with Path("rgb.png").open("rb") as file:
    see("open file", io.load_image(file))
see("url", io.load_image(Path("rgb.png").resolve().as_uri()))
for size in ((9, 8, 3), (9, 8, 1), (7.6, 30.0), np.array([5, 6])):
    see(f"resize to {size}", io.resize_image(random.rand(12, 13, 3), size))
for channels in (3, 4):
    image = random.randint(0, 256, (12, 13, channels)).astype(np.uint8)
    see(f"resize bytes {channels}", io.resize_image(image, (8, 6)))
see("default order", io.resize_image(random.rand(4, 4, 1), (7, 3), None))
see("flat", io.resize_image(np.full((4, 4, 3), 7.0), (3, 9)))
see("crops", io.oversample(random.rand(2, 9, 8, 3), (4, 5)))

steps = io.Transformer({"data": (1, 3, 6, 5)})
steps.set_transpose("data", (2, 0, 1))
steps.set_channel_swap("data", (1, 2, 0))
steps.set_raw_scale("data", 255)
steps.set_input_scale("data", 0.1)
for mean in (random.rand(3) * 99, random.rand(3, 6, 5) * 99):
    steps.set_mean("data", mean)
    x = steps.preprocess("data", random.rand(9, 11, 3))
    see(f"transform {mean.ndim}", {"in": x, "out": steps.deprocess("data", x[None])})

for setter in (steps.set_raw_scale, steps.set_input_scale):
    setter("data", None)
steps.mean["data"] = None
x = steps.preprocess("data", random.rand(6, 5, 3))
see("unset", {"in": x, "out": steps.deprocess("data", (x * 99).astype(np.uint8)[None, None])})
steps = io.Transformer({"gray": (1, 1, 4, 5), "clip": (1, 3, 4, 5, 6)})
steps.set_mean("gray", random.rand(4, 5))
see("gray", [steps.mean["gray"], steps.preprocess("gray", random.rand(4, 5))])
steps.set_transpose("clip", (3, 0, 1, 2))
see("clip", steps.preprocess("clip", random.rand(5, 7, 4, 3)))

values = random.randn(2, 3, 4)
blob = io.array_to_blobproto(values, -values)
see("blob", blob.SerializeToString().hex())
see("arrays", [io.blobproto_to_array(blob), io.blobproto_to_array(blob, return_diff=True)])
vector = io.arraylist_to_blobprotovector_str([values, 2 * values])
see("vector", io.blobprotovector_str_to_arraylist(vector))
for array in (values, (40 * abs(values)).astype(np.uint8)):
    datum = io.array_to_datum(array, 3)
    see(str(array.dtype), {"to": datum.SerializeToString().hex(), "from": io.datum_to_array(datum)})
labels = [True, np.uint8(2), np.array(3), np.array([4]), np.bool_(False)]
see("labels", [io.array_to_datum(values, label).label for label in labels])
datum.encoded = True
see("not really encoded", io.datum_to_array(datum))
blob.shape.dim[0] = -1
see("free axis", io.blobproto_to_array(blob))

build(small_net(given(2, 3, 6, 6))).save("net.caffemodel")
options = dict(mean=np.array([1, 2, 3]), raw_scale=5, input_scale=0.5, channel_swap=(2, 1, 0))
classifier = caffe.Classifier("net.prototxt", "net.caffemodel", image_dims=(9, 8), **options)
see("classes", classifier.predict([random.rand(12, 7, 3) for _ in range(3)], oversample=False))
classifier = caffe.Classifier("net.prototxt", "net.caffemodel", image_dims=[])
see("no image_dims", classifier.predict(random.rand(1, 12, 7, 3), oversample=False))
detector = caffe.Detector("net.prototxt", "net.caffemodel", **options)
windows = np.array([[0, 0, 5, 9], [2, 3, 11, 8], [4, 1, 6, 4]])
for i, found in enumerate(detector.detect_windows([("rgb.png", windows), ("gray.png", windows)])):
    see(f"detection {i}", found)
see("window with a score", detector.crop(random.rand(9, 9, 3), [1, 2, 5, 6, 0.9]))
