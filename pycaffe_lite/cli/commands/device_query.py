"""Describe the GPUs, and check the kernels on each."""

from argparse import ArgumentParser, Namespace

from pycaffe_lite import backends
from pycaffe_lite.checking.kernels import TOLERANCE, kernel_errors
from pycaffe_lite.cli import options
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.logs import log

# CUDA's names for them. Its later versions have dropped some.
_PROPERTIES = {
    "major": "Major revision number",
    "minor": "Minor revision number",
    "name": "Name",
    "totalGlobalMem": "Total global memory",
    "sharedMemPerBlock": "Total shared memory per block",
    "regsPerBlock": "Total registers per block",
    "warpSize": "Warp size",
    "memPitch": "Maximum memory pitch",
    "maxThreadsPerBlock": "Maximum threads per block",
    "maxThreadsDim": "Maximum dimension of block",
    "maxGridSize": "Maximum dimension of grid",
    "clockRate": "Clock rate",
    "totalConstMem": "Total constant memory",
    "textureAlignment": "Texture alignment",
    "multiProcessorCount": "Number of multiprocessors",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--gpu", default="all", metavar="IDS", help="comma-separated, or all (the default)"
    )


def run(args: Namespace) -> None:
    log(f"Querying GPUs {args.gpu}")
    for device in options.gpu_ids(args.gpu):
        properties = options.open_gpu(device).getDeviceProperties(device)
        log(f"{'Device id:':31}{device}")
        for key, label in _PROPERTIES.items():
            if (value := properties.get(key)) is not None:
                text = value.decode() if isinstance(value, bytes) else str(value).strip("()")
                log(f"{label + ':':31}{text}")
        check_kernels(device)


def check_kernels(device: int) -> None:
    errors = kernel_errors(backends.current())
    wrong = [kernel for kernel, error in errors.items() if error > TOLERANCE]
    for kernel, error in errors.items():
        log(f"{f'Kernel {kernel}:':31}{'WRONG' if kernel in wrong else 'ok'} (error {error:.1g})")
    if wrong:
        raise DeviceError(f"on GPU {device}, these kernels give wrong results: {', '.join(wrong)}")
