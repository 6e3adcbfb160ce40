"""The tuned CPU backend: float32 Numba kernels that keep activations channels-last."""

from pycaffe_lite.backends.cpu.activations import TunedActivations
from pycaffe_lite.backends.cpu.channels import TunedChannels
from pycaffe_lite.backends.cpu.convolution import TunedConvolution
from pycaffe_lite.backends.cpu.copying import TunedCopying
from pycaffe_lite.backends.cpu.lrn import TunedLRN
from pycaffe_lite.backends.cpu.lstm import TunedLSTM
from pycaffe_lite.backends.cpu.normalization import TunedNormalization
from pycaffe_lite.backends.cpu.plan.compiling import TunedPlans
from pycaffe_lite.backends.cpu.pooling import TunedPooling
from pycaffe_lite.backends.cpu.products import TunedProducts
from pycaffe_lite.backends.cpu.recording import TunedRecording
from pycaffe_lite.backends.cpu.rectifying import TunedRectifying
from pycaffe_lite.backends.cpu.suppression import TunedSuppression
from pycaffe_lite.backends.cpu.update import TunedUpdate


class TunedBackend(
    TunedCopying,
    TunedProducts,
    TunedConvolution,
    TunedPooling,
    TunedChannels,
    TunedNormalization,
    TunedActivations,
    TunedRectifying,
    TunedLRN,
    TunedLSTM,
    TunedSuppression,
    TunedUpdate,
    TunedPlans,
    TunedRecording,
):
    prefers_channels_last = True
