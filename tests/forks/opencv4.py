"""OpenCV 4's reading of Caffe's files, as a subprocess in the working folder.

As a script, under its Python: opencv4.py MODEL WEIGHTS INPUTS.npz RESULTS.npz LAYER...
"""

import subprocess
import sys

import numpy as np


class OpenCV4:
    def __init__(self, python):
        self.python = python

    def run(self, model, weights, inputs, layers):
        """The tops of the named layers or, with none, what a bare `forward()` gives."""
        np.savez("opencv_inputs.npz", **inputs)
        files = [model, weights, "opencv_inputs.npz", "opencv_results.npz"]
        command = [self.python, "-I", __file__, *files, *layers]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-1000:]
        with np.load("opencv_results.npz") as results:
            return list(results.values())


if __name__ == "__main__":
    import cv2

    model, weights, inputs, results, *layers = sys.argv[1:]
    net = cv2.dnn.readNetFromCaffe(model, weights)
    net.enableWinograd(False)  # It costs digits.
    for name, values in np.load(inputs).items():
        net.setInput(values, name)
    np.savez(results, *(net.forward(layers) if layers else [net.forward()]))
