"""Rewrites old spellings in nets and solvers as today's."""

from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.old_layers import upgraded_layers

_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
_SEGNET_BN_FIELDS = {"scale_filler", "shift_filler", "bn_mode"}


def upgrade_net(net: pb.NetParameter, origin: str) -> None:
    if net.layers and net.layer:
        raise FileError(f"{origin}: give all layers as `layer` or as the older `layers`")
    try:
        with locating(origin):
            net.layer.extend(upgraded_layers(net.layers))
        net.ClearField("layers")
        _upgrade_inputs(net, origin)
    except ValueError as error:  # A negative size, say, or a name that is not UTF-8.
        raise FileError(f"{origin}: an old setting does not fit today's field: {error}") from None
    for layer in net.layer:
        _settle_variant(layer)
        # Old nets list BatchNorm's three statistics as if they were learned.
        if layer.type == "BatchNorm" and len(layer.param) == 3:
            for param in layer.param:
                param.lr_mult = param.decay_mult = 0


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


def _settle_variant(layer: pb.LayerParameter) -> None:
    """Spells out which fork's layer is meant. Fillers may show it, but dry runs drop those."""
    if layer.type == "BatchNorm":
        p = layer.batch_norm_param
        if p.scale_bias or p.HasField("scale_filler") or p.HasField("bias_filler"):
            layer.type = "BatchNormScale"
    elif layer.type == "BN":
        p = layer.bn_param
        given = {field.name for field, _ in p.ListFields()}
        if given & _SEGNET_BN_FIELDS:
            p.bn_mode = p.bn_mode
        if given - _SEGNET_BN_FIELDS or len(layer.param) > 2:
            p.frozen = p.frozen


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
