"""The layers of Caffe's forks that published models use. Importing a module registers it."""

from pycaffe_lite.layer_types.forks import (  # noqa: F401
    batch_norms,
    channels,
    detection,
    losses,
    priors,
    rearranging,
    regions,
    resizing,
)
