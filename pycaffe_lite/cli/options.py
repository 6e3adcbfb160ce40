"""Flags that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from pycaffe_lite import backends
from pycaffe_lite.cli.log import log
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.net import Net


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def file_list(text: str) -> list[str]:
    if not (names := comma_list(text)):
        raise ArgumentTypeError("it names no file")
    return names


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_state_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stage", type=comma_list, default=[], help="net stages, comma-separated")
    parser.add_argument("--level", type=int, help="net level")


def add_model_arguments(parser: ArgumentParser, *, weights: bool) -> None:
    parser.add_argument("--model", required=True, metavar="FILE", help="the net's prototxt")
    if weights:
        parser.add_argument(
            "--weights",
            required=True,
            type=file_list,
            metavar="FILES",
            help="its .caffemodel files, comma-separated",
        )
    add_state_arguments(parser)


def add_conversion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="OLD_FILE")
    parser.add_argument("output", metavar="NEW_FILE")


def load_net(args: Namespace, phase: int) -> Net:
    net = Net(args.model, phase, args.level, args.stage)
    if "weights" in args:
        net.copy_from(*args.weights, complete=True)
    return net


def add_device_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--gpu", metavar="ID", help="run on this GPU, through CuPy")
    parser.add_argument(
        "--backend",
        choices=backends.CPU_BACKENDS,
        default="cpu",
        help="the CPU's kernels: tuned (cpu, the default) or plain (numpy)",
    )


def select_device(args: Namespace, wished_gpu: int | None = None) -> None:
    """`--gpu` must work. A GPU that only a solver file wishes for may be missing."""
    backends.set_cpu_backend(args.backend)
    backends.set_mode_cpu()
    if args.gpu:
        if not args.gpu.isdecimal():
            raise DeviceError(f"--gpu takes the number of one GPU, not '{args.gpu}'")
        _use_gpu(int(args.gpu))
    elif wished_gpu is None:
        log("Use CPU.")
    else:
        try:
            _use_gpu(wished_gpu)
        except DeviceError as error:
            log(f"Use CPU. solver_mode is GPU, but there is {error}", severity="W")


def _use_gpu(device: int) -> None:
    backends.set_device(device)
    backends.set_mode_gpu()
    log(f"Use GPU with device ID {device}")
