"""Finds which axes can be dynamic, by reshaping the net, and the sizes to check them at."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.errors import ExportError, NetError
from pycaffe_lite.export.onnx_graph import Dims
from pycaffe_lite.export.options import Options, asks_for_fixed_sides
from pycaffe_lite.export.registry import VARYING, kind_of
from pycaffe_lite.net import Net

Shapes = dict[str, Shape]
Place = tuple[str, int]
"""An input and one of its axes."""

_SIDES = {4: ("height", "width"), 5: ("depth", "height", "width"), 3: ("length",)}
"""The names of the axes after the channels, by the number of axes. Images come first."""
# Odd steps first, since they change how pooling rounds. Nets that join scales need the later ones.
_NEAR_STEPS = (5, 2, 4, 8, 16, 32, 64, 128)
_NEAR_STEPS_ACROSS = (11, 6, 12, 24, 48, 96, 192, 384)  # Others, so that squares do not stay so.
_FAR_STEP = 512
"""Above any net's stride, so that every axis which follows an input's shows that it does."""
_MAX_GROUPS = 200


class Axis(NamedTuple):
    """A dynamic axis: the input axes that must grow together, and two sizes to check it at."""

    name: str
    places: Sequence[Place]
    sizes: tuple[int, int]


class AxisPlan(NamedTuple):
    trials: list[Shapes]
    """The input shapes to check."""
    dims: dict[str, Dims]
    """Every blob's axes."""
    has_sides: bool
    """Whether any height, width or the like is dynamic."""


def plan_axes(net: Net, options: Options) -> AxisPlan:
    """Leaves the net at its own shapes."""
    own = {name: net.blobs[name].shape for name in net.inputs}
    batches = [] if options.get("fixed_batch") else list(_batch_axes(net, own))
    small = _resized(own, batches, 0)
    if not all(_fits(net, _resized(own, batches, which)) for which in (0, 1)):
        batches, small = [], own
    required = bool(options.get("dynamic"))
    sides, far = ([], []) if asks_for_fixed_sides(options) else _side_axes(net, small, required)
    trials = [_resized(own, batches + sides, which) for which in (0, 1)]
    single = [_resized(small, [axis], 1) for axis in batches + sides]
    try:
        probes = [reshaped(net, shapes) for shapes in (*trials, *single, *far)]
        probes += [reshaped(net, small, rows=3), reshaped(net, own)]
    except NetError as error:
        raise ExportError(
            f"the net cannot take every size that the export would: {error}"
        ) from None

    def history(name: str, axis: int) -> tuple[int, ...]:
        return tuple(shapes[name][axis] for shapes in probes)

    # Runtimes assume that axes of one name are equal. A few trials can show that of batch axes, but
    # not of heights and widths, which layers round, so each of those gets a name of its own.
    shared = {history(*axis.places[0]): axis.name for axis in batches}
    named = {place: axis.name for axis in batches + sides for place in axis.places}

    def dim(name: str, axis: int) -> int | str:
        if len(set(sizes := history(name, axis))) == 1:
            return sizes[0]
        return named.get((name, axis)) or shared.get(sizes) or f"{name}_{axis}"

    shapes = probes[-1].items()
    dims = {name: tuple(dim(name, i) for i in range(len(shape))) for name, shape in shapes}
    return AxisPlan(trials, dims, bool(sides))


def _batch_axes(net: Net, own: Shapes) -> Iterator[Axis]:
    """Each input's first axis, and in a recurrent net its second, if the net lets it vary."""
    times = [layer.spec.top[0] for layer in net.core_layers if layer.state]
    count = 2 if times else 1
    free = [(name, i) for name, shape in own.items() for i in range(min(count, len(shape)))]
    names: set[str] = set()
    while free:
        first, size = free[0], 2 + len(names)
        own_size = own[first[0]][first[1]]
        for group in _groups(free, own):
            axis = Axis("batch", group, (1, size))
            if all(_fits(net, _with(own, group, n)) for n in {1, size, own_size + 1} - {own_size}):
                short, long = (reshaped(net, _resized(own, [axis], which)) for which in (0, 1))
                if any(short[name][0] != long[name][0] for name in times):
                    axis = Axis("steps", group, (1, size + 3))
                if axis.name in names:
                    axis = axis._replace(name=f"{first[0]}_{axis.name}")
                names.add(axis.name)
                free = [place for place in free if place not in group]
                yield axis
                break
        else:
            del free[0]


def _side_axes(net: Net, base: Shapes, required: bool) -> tuple[list[Axis], list[Shapes]]:
    """The sides that the net lets vary, and input shapes with one of them far larger.

    If they are `required`, all those of the first image must.
    """
    places: dict[str, list[Place]] = {}
    for rank, names in _SIDES.items():
        for image in (image for image, shape in base.items() if len(shape) == rank):
            for side, name in enumerate(names, 2):
                places.setdefault(name, []).append((image, side))
    main_image = next((free[0][0] for free in places.values()), None)
    if required and main_image is None:
        raise ExportError("no input has three to five axes, so there is no height or width to vary")
    axes, far = [], []
    for name, free in places.items():
        first = free[0]
        while free:
            image, side = free[0]
            size = base[image][side]
            tries = (
                (g, size + step) for g in _groups(free, base) for step in (_FAR_STEP, 2 * size)
            )
            group, large = next(
                ((g, n) for g, n in tries if _fits(net, _with(base, g, n))), ([], 0)
            )
            if required and not group and image == main_image:
                reason = _complaint(net, _with(base, [first], size + _FAR_STEP))
                raise ExportError(
                    f"the net is not fully convolutional. At another {name}, {reason}"
                )
            if group:
                steps = _NEAR_STEPS_ACROSS if name == "width" else _NEAR_STEPS
                nearby = (size + step for step in steps)
                near = next((n for n in nearby if _fits(net, _with(base, group, n))), large)
                axes.append(
                    Axis(name if first in group else f"{image}_{name}", group, (size, near))
                )
                far.append(_with(base, group, large))
            free = [place for place in free[1:] if place not in group]
    return axes, far


def _groups(free: Sequence[Place], shapes: Shapes) -> Iterator[list[Place]]:
    """The first place with each choice of others of its size, fewest first."""
    (name, axis), *rest = free
    others = [(other, i) for other, i in rest if shapes[other][i] == shapes[name][axis]]
    choices = (c for count in range(len(others)) for c in combinations(others, count))
    for chosen in (*islice(choices, _MAX_GROUPS), others):
        yield [(name, axis), *chosen]


def _with(shapes: Shapes, places: Sequence[Place], size: int) -> Shapes:
    return {
        name: tuple(size if (name, i) in places else n for i, n in enumerate(shape))
        for name, shape in shapes.items()
    }


def _resized(shapes: Shapes, axes: Iterable[Axis], which: int) -> Shapes:
    for axis in axes:
        shapes = _with(shapes, axis.places, axis.sizes[which])
    return shapes


def _fits(net: Net, inputs: Shapes) -> bool:
    return not _complaint(net, inputs)


def _complaint(net: Net, inputs: Shapes) -> str:
    try:
        reshaped(net, inputs)
    except NetError as error:
        return str(error)
    return ""


def reshaped(net: Net, inputs: Shapes, rows: int = 2) -> Shapes:
    """An axis that varies with the data gets `rows` as its size."""
    for name, shape in inputs.items():
        net.blobs[name].reshape(*shape)
    for node in net.nodes:
        node.reshape()
        if varying := VARYING.get(kind_of(node.layer)):
            for top in node.top:
                axis = top.canonical_axis(varying.axis)
                top.reshape(*top.shape[:axis], rows, *top.shape[axis + 1 :])
    return {name: blob.shape for name, blob in net.blobs.items()}
