"""One class for each layer type, one module for each family. Importing a module registers it."""

from pycaffe_lite.layers import (
    accuracy,
    activations,
    convolution,
    dense,
    losses,
    normalization,
    pooling,
    routing,
    softmax,
    sources,
)

__all__ = [
    "accuracy",
    "activations",
    "convolution",
    "dense",
    "losses",
    "normalization",
    "pooling",
    "routing",
    "softmax",
    "sources",
]
