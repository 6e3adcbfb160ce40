"""The GPU backend: float32 CUDA kernels on arrays in Caffe's order, with cuBLAS for products.

Each module launches the kernels of the `.cu` file that has its name.
"""

from pycaffe_lite.backends.cuda.activations import CudaActivations
from pycaffe_lite.backends.cuda.convolution import CudaConvolution
from pycaffe_lite.backends.cuda.graphs import CudaGraphs
from pycaffe_lite.backends.cuda.lstm import CudaLSTM
from pycaffe_lite.backends.cuda.normalization import CudaNormalization
from pycaffe_lite.backends.cuda.pooling import CudaPooling
from pycaffe_lite.backends.cuda.rows import CudaRows
from pycaffe_lite.backends.cuda.update import CudaUpdate


class CudaBackend(
    CudaConvolution,
    CudaPooling,
    CudaNormalization,
    CudaActivations,
    CudaLSTM,
    CudaRows,
    CudaUpdate,
    CudaGraphs,
):
    pass
