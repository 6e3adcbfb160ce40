"""One gradient checker for all layers. It needs a float64 backend."""

import numpy as np

import pycaffe_lite as caffe
from tests.parity.probes import draw
from tests.support import make_net

STEP, TOLERANCE = 1e-6, 1e-6


def check_gradients(text, recipes=None, phase=caffe.TRAIN):
    """Checks the gradient of a random weighting of the outputs, for each input and parameter."""
    net, random, recipes = make_net(text, phase), np.random.RandomState(0), recipes or {}
    sources = [(name, net.blobs[name]) for name in net.inputs]
    sources += [(name, blob) for name, blobs in net.params.items() for blob in blobs]
    start = [np.array(draw(random, recipes.get(n, "normal"), b.shape), float) for n, b in sources]
    # Pooling's positions are whole numbers, with no gradient.
    outputs = [name for name in net.outputs if name != "mask"]
    weights = {}

    def objective(moved=None, by=0):
        caffe.set_random_seed(0)
        for (_, blob), values in zip(sources, start, strict=True):
            blob.data[...] = values + by if blob is moved else values
        net.forward()
        return sum((net.blobs[name].data * weight).sum() for name, weight in weights.items())

    objective()  # The outputs' shapes may depend on the inputs' values.
    weights.update({name: random.standard_normal(net.blobs[name].shape) for name in outputs})
    for _ in range(2):  # Parameters' gradients must add up, and inputs' must not.
        objective()
        for name, weight in weights.items():
            net.blobs[name].diff[...] = weight
        net.backward()
    varied = [
        (name, blob, blob.diff / (1 if name in net.inputs else 2))
        for name, blob in sources
        if blob.needs_grad and not isinstance(recipes.get(name), int)
    ]
    assert varied
    for name, blob, gradient in varied:
        direction = random.standard_normal(blob.shape)
        ahead, behind = objective(blob, STEP * direction), objective(blob, -STEP * direction)
        numeric, analytic = (ahead - behind) / (2 * STEP), (gradient * direction).sum()
        assert abs(numeric - analytic) <= TOLERANCE * max(1, abs(numeric)), f"{name} in {text}"
