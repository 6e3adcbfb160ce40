"""Flags that several commands share."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ArgumentGroup
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pycaffe_lite import backends
from pycaffe_lite.backends.cuda.opening import gpu_count
from pycaffe_lite.backends.threads import set_num_threads
from pycaffe_lite.core.ranks import job
from pycaffe_lite.core.registry import fork_names
from pycaffe_lite.data.database import BACKENDS
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.logs import log, log_reading
from pycaffe_lite.net import Net
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def file_list(text: str) -> list[str]:
    if not (names := [text] if os.path.lexists(text) else comma_list(text)):
        raise ArgumentTypeError("it names no file")
    return names


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not name or not (dims := comma_list(sizes.lower().replace("x", ","))):
        raise ArgumentTypeError(f"'{text}' is not like data=1,3,224,224")
    return name.strip(), list(map(positive, dims))


def _numbers(text: str) -> list[float]:
    try:
        return list(map(float, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"'{text}' is not numbers with commas between") from None


def _numbers_or_file(text: str) -> list[float] | str:
    try:
        return _numbers(text)
    except ArgumentTypeError:
        return text


def add_mean_and_scale(group: _ArgumentGroup) -> None:
    add = group.add_argument
    add("--mean", type=_numbers_or_file, help="a value, one for each channel, or a .binaryproto")
    add("--scale", type=_numbers, help="a value, or one for each channel")


def add_labels_argument(parser: ArgumentParser) -> None:
    help = "the names of the classes: one to a line, or a label map"
    parser.add_argument("--labels", metavar="FILE", help=help)


def add_dialect_arguments(parser: ArgumentParser) -> None:
    """For every command that reads a net. `main` imports the plug-ins."""
    add = parser.add_argument
    add("--fork", type=str.lower, choices=fork_names(), help="whose layer a shared name means")
    add("--plugin", action="append", metavar="MODULE", help="import its layers; may be repeated")


def add_state_arguments(parser: ArgumentParser) -> None:
    add_dialect_arguments(parser)
    parser.add_argument("--stage", type=comma_list, default=[], help="net stages, comma-separated")
    parser.add_argument("--level", type=int, help="net level")


def net_state(args: Namespace) -> dict[str, Any]:
    """The flags of `add_state_arguments`, as keywords for `check` and `export_files`."""
    return {"level": args.level, "stages": args.stage, "fork": args.fork}


def add_phase_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--phase", choices=pb.PHASE_NAMES, default="TRAIN", help="(default: TRAIN)")


def add_model_arguments(parser: ArgumentParser, *, weights: bool) -> None:
    parser.add_argument("--model", required=True, metavar="FILE", help="the net's prototxt")
    if weights:
        help = "its .caffemodel files, comma-separated"
        parser.add_argument("--weights", required=True, type=file_list, metavar="FILES", help=help)
    add_state_arguments(parser)


def add_iterations_argument(parser: ArgumentParser, unit: str, default: int = 50) -> None:
    help = f"{unit} (default: {default})"
    parser.add_argument("--iterations", type=positive, default=default, metavar="N", help=help)


def add_shape_argument(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help = "an input's shape, in place of its data's or its own; may be repeated"
    add("--shape", type=named_shape, action="append", default=[], metavar="BLOB=N,C,H,W", help=help)


def add_set_argument(parser: ArgumentParser) -> None:
    help = "override a field of the solver; may be repeated"
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE", help=help)


def add_python2_argument(parser: ArgumentParser) -> None:
    help = "read the project's own modules as Python 2"
    parser.add_argument("--python2", action="store_true", help=help)


def add_database_kind(parser: ArgumentParser, name: str = "--backend") -> None:
    help = "the kind of database" + " (default: lmdb)" * name.startswith("-")
    parser.add_argument(name, type=str.lower, choices=BACKENDS, default="lmdb", help=help)


def load_net(args: Namespace, phase: int, weights: Sequence[str] = ()) -> Net:
    spec, weights = read_net(args.model), weights or getattr(args, "weights", ())
    spec.state.MergeFrom(pb.NetState(phase=phase, level=args.level, stage=args.stage))
    net = Net.from_spec(spec, Path(args.model), args.fork, weights)
    net.debug_listeners.append(log_reading)
    if weights:
        net.copy_from(*weights, complete=True)
    return net


def add_device_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--gpu", metavar="IDS", help="run on these GPUs (or `all`), through CuPy")
    help = "the CPU's kernels: tuned (cpu, the default) or plain (numpy)"
    add("--backend", choices=backends.CPU_BACKENDS, default="cpu", help=help)
    add_threads_argument(parser)


def add_threads_argument(parser: ArgumentParser) -> None:
    help = "for the tuned kernels (default: one a core)"
    parser.add_argument("--threads", type=positive, metavar="N", help=help)


def select_device(args: Namespace, wished_gpus: Sequence[int] = ()) -> None:
    """`--gpu` must work. A GPU that only a solver file wishes for may be missing."""
    backends.set_cpu_backend(args.backend)
    backends.set_mode_cpu()
    set_num_threads(args.threads)
    if args.gpu:
        _use_gpu(_own_gpu(gpu_ids(args.gpu)))
    elif not wished_gpus:
        log("Use CPU.")
    else:
        try:
            # Ranks beyond those that it names take the GPUs after its last.
            named = wished_gpus[: job().local_rank + 1]
            beyond = job().local_rank + 1 - len(named)
            _use_gpu((named[-1] + beyond) % gpu_count() if beyond else named[-1])
        except DeviceError as error:
            log(f"Use CPU. solver_mode is GPU, but there is {error}", severity="W")


def gpu_ids(text: str) -> list[int]:
    if text == "all":
        return list(range(gpu_count()))
    if not (ids := comma_list(text)) or not all(map(str.isdecimal, ids)):
        raise DeviceError(f"--gpu takes `all` or GPU numbers with commas between, not '{text}'")
    return list(map(int, ids))


def open_gpu(device: int) -> Any:
    """Computes there from now on. Returns CUDA's runtime."""
    backends.set_device(device)
    backends.set_mode_gpu()
    return backends.current().xp.cuda.runtime


def _own_gpu(ids: list[int]) -> int:
    """This rank's GPU. A machine's ranks take one each, unless only one is named."""
    ranks = job()
    if ranks.count == 1 or len(ids) == 1:
        return ids[0]
    if len(ids) != ranks.local_count:
        raise DeviceError(
            f"--gpu names {len(ids)} GPUs, so each machine needs {len(ids)} ranks, "
            f"but this one has {ranks.local_count}"
        )
    return ids[ranks.local_rank]


def _use_gpu(device: int) -> None:
    open_gpu(device)
    log(f"Use GPU with device ID {device}")
