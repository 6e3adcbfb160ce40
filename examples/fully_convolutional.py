"""Turns a classifier's InnerProduct into a convolution that scans wider images, and exports it."""

import numpy as np
import onnxruntime
import pycaffe_lite as caffe
from pycaffe_lite import layers as L

import digits

(images, labels), (test_images, test_labels) = digits.load()
n = digits.from_memory()
n.scores = L.InnerProduct(digits.add_body(n), num_output=10, weight_filler=digits.XAVIER)
n.loss = L.SoftmaxWithLoss(n.scores, n.label)
trained = digits.train(n, images, labels)

# The kernel covers all that the InnerProduct saw, so the weights are the same in another shape.
row = np.concatenate(test_images[:50], axis=2)[None]
n = caffe.NetSpec()
n.data = L.Input(shape=dict(dim=row.shape))
n.scores = L.Convolution(digits.add_body(n), num_output=10, kernel_size=trained.blobs["pool"].width)
scanner = caffe.Net(n, caffe.TEST)
for name, blobs in scanner.params.items():
    for new, old in zip(blobs, trained.params[name], strict=True):
        new.data.flat = old.data.flat
caffe.export_onnx(scanner, "scanner.onnx")

# A window starts every 4 pixels, so every seventh one lies on a digit.
(scores,) = onnxruntime.InferenceSession("scanner.onnx").run(["scores"], {"data": row})
scanned = scores[0, :, 0, ::7].argmax(axis=0)
trained.set_input_arrays(test_images, test_labels)
one_by_one = trained.forward(["scores"])["scores"].argmax(axis=1)
print(f"Agreement of scanner.onnx with the classifier: {np.mean(scanned == one_by_one):.0%}")
