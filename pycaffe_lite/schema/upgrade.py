"""Rewrites old spellings in nets and solvers as today's."""

from collections.abc import Callable

from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.schema import messages as pb

_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
NET_UPGRADES: list[Callable[[pb.NetParameter], None]] = []
"""The dialects' functions, each of which rewrites its own old spellings in a net."""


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


def unused_input_sizes(net: pb.NetParameter) -> list[str]:
    """The fields of an old net with entries that no input gets. Caffe passes over those too."""
    needed = {"input_shape": 1, "input_dim": 0 if net.input_shape else 4}
    return [name for name, n in needed.items() if len(getattr(net, name)) > n * len(net.input)]


def _upgrade_inputs(net: pb.NetParameter, origin: str) -> None:
    """`input`, with `input_shape` or four `input_dim`s each, becomes a leading Input layer."""
    dims, count = net.input_dim, len(net.input)
    if not net.input_shape and 0 < len(dims) < 4 * count:
        raise FileError(f"{origin}: give each input either four input_dim or one input_shape")
    fours = [pb.BlobShape(dim=dims[i : i + 4]) for i in range(0, len(dims), 4)]
    if shapes := (list(net.input_shape) or fours)[:count]:
        layer = pb.LayerParameter(name="input", type="Input", top=net.input)
        layer.input_param.shape.extend(shapes)
        net.layer.insert(0, layer)
    for field in ("input", "input_shape", "input_dim"):
        net.ClearField(field)
