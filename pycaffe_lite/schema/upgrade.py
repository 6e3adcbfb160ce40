"""Rewrites old spellings in nets and solvers as today's."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.schema import messages as pb

_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
NET_UPGRADES: list[Callable[[pb.NetParameter], None]] = []
"""The dialects' functions, each of which rewrites its own old spellings in a net."""
V1_UPGRADES: list[Callable[[Sequence[pb.LayerParameter]], None]] = []
"""Their functions that finish the layers which came from `layers`.

A fragment adds V1 types and fields to V1LayerParameter. Without such a function, the type SEG_DATA
becomes "SegData", and a field keeps its name.
"""
VOLUME_BLOBS: list[Callable[[pb.BlobProto], NDArray[np.float32] | None]] = []
"""Their functions that read a blob of five old axes, where Caffe's old blobs have four."""
VOLUME_TYPES: set[str] = set()
"""The types, old or new, of the forks whose inputs have five `input_dim`s."""


def reserve_fields(block: str, fields: Sequence[str], *types: str) -> None:
    """A fork's fields in one of Caffe's blocks are refused in types that would ignore them."""

    def refuse_elsewhere(net: pb.NetParameter) -> None:
        for layer in (x for x in net.layer if x.HasField(block) and x.type not in types):
            for field, _ in getattr(layer, block).ListFields():
                if field.name in fields:
                    raise FileError(
                        f"layer '{layer.name}' ({layer.type}): {field.name} is a setting of "
                        f"{' and '.join(types)} only"
                    )

    NET_UPGRADES.append(refuse_elsewhere)


def upgrade_net(net: pb.NetParameter, origin: str) -> None:
    if net.layers and net.layer:
        raise FileError(f"{origin}: give all layers as `layer` or as the older `layers`")
    try:
        with locating(origin):
            for upgrade in NET_UPGRADES:
                upgrade(net)
        _upgrade_inputs(net, origin)
    except ValueError as error:  # A negative size, say, or a name that is not UTF-8.
        raise FileError(f"{origin}: an old setting does not fit today's field: {error}") from None


def upgrade_solver(solver: pb.SolverParameter, origin: str) -> None:
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            raise FileError(f"{origin}: give either type or the older solver_type, not both")
        solver.type = _SOLVER_TYPES[solver.solver_type]
        solver.ClearField("solver_type")


def read_volume(blob: pb.BlobProto) -> NDArray[np.float32] | None:
    return next((found for read in VOLUME_BLOBS if (found := read(blob)) is not None), None)


def unused_input_sizes(net: pb.NetParameter) -> list[str]:
    """The fields of an old net with entries that no input gets. Caffe passes over those too."""
    needed = {"input_shape": 1, "input_dim": 0 if net.input_shape else _input_axes(net)}
    return [name for name, n in needed.items() if len(getattr(net, name)) > n * len(net.input)]


def _input_axes(net: pb.NetParameter) -> int:
    types = {layer.type for layer in net.layer} | {pb.enum_name(x, "type") for x in net.layers}
    return 5 if types & VOLUME_TYPES and len(net.input_dim) == 5 * len(net.input) else 4


def _upgrade_inputs(net: pb.NetParameter, origin: str) -> None:
    """`input`, with `input_shape` or `input_dim`s, becomes a leading Input layer."""
    dims, count, axes = net.input_dim, len(net.input), _input_axes(net)
    if not net.input_shape and 0 < len(dims) < 4 * count:
        raise FileError(f"{origin}: give each input either four input_dim or one input_shape")
    from_dims = [pb.BlobShape(dim=dims[i : i + axes]) for i in range(0, len(dims), axes)]
    if shapes := (list(net.input_shape) or from_dims)[:count]:
        layer = pb.LayerParameter(name="input", type="Input", top=net.input)
        layer.input_param.shape.extend(shapes)
        net.layer.insert(0, layer)
    for field in ("input", "input_shape", "input_dim"):
        net.ClearField(field)
