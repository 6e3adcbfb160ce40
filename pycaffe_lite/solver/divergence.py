"""Telling why a loss is not finite."""

import numpy as np

from pycaffe_lite.errors import SolverError
from pycaffe_lite.net import Net


class Diverged(SolverError):
    """The weights themselves have gone bad, so they are not worth a snapshot."""


def bad_loss(loss: float, iteration: int, net: Net) -> SolverError:
    found = f"the loss is {loss} at iteration {iteration}"
    for source in (node for node in net.nodes if not node.bottom and not node.layer.blobs):
        if not all(np.isfinite(blob.values.read_on_host()).all() for blob in source.top):
            return SolverError(f"{found}; the batch of {source.layer} is not all finite")
    return Diverged(f"{found}; check the data, or try a lower base_lr or clip_gradients")
