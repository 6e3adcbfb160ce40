"""An ONNX graph under construction."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pycaffe_lite.core import Blob, Shape

Dims = tuple[int | str, ...]
"""A shape in which dynamic axes have names."""

END = 2**31 - 1
"""As the stop of a slice, the end of any axis."""


@dataclass(eq=False)
class Tensor:
    """A tensor in the graph. Its shape is known only if it is a layer's bottom."""

    hint: str
    """Its name, unless a blob gives it one."""
    shape: Shape = ()
    """As in the net, at the inputs' own sizes."""
    dynamic: frozenset[int] = frozenset()
    """The axes whose sizes can differ from `shape` when the graph runs."""
    constant: NDArray[Any] | None = None
    affine: "tuple[Tensor, Tensor] | None" = None
    """The weight and bias that made it, a row for each channel, if a later layer may fold in."""
    error_floor: float = 0
    """The check measures errors against this, if the tensor's values are all smaller."""
    is_distinct: bool = False
    """No channel of a sample holds any value twice."""
    resizings: tuple[object, ...] = ()
    """The steps that led from an input's sides to its own. Equal steps give equal sides."""
    dtype: DTypeLike = np.float32
    """Counts only for an input."""

    def fold(self, scale: ArrayLike, shift: ArrayLike) -> "Tensor":
        """Scales and shifts each channel, by changing the `affine` weights."""
        assert self.affine is not None
        w, b = self.affine
        assert w.constant is not None and b.constant is not None
        w.constant = (w.constant.T * np.asarray(scale)).T.astype(np.float32)
        b.constant = b.constant * np.asarray(scale) + np.asarray(shift)
        return self


def _arithmetic(op: str, *, swapped: bool = False) -> Callable[[Any, Any], "DynamicSize"]:
    def apply(self: "DynamicSize", other: "Size") -> "DynamicSize":
        operands = [self.tensor, self.graph.int64([other])]
        return DynamicSize(self.graph, self.graph.op(op, *operands[:: -1 if swapped else 1]))

    return apply


@dataclass(frozen=True, eq=False)
class DynamicSize:
    """A whole number that is known only when the graph runs. `//` is for sizes from 0 up."""

    graph: "OnnxGraph"
    tensor: Tensor
    """int64, of shape (1,)."""

    __add__ = __radd__ = _arithmetic("Add")
    __mul__ = __rmul__ = _arithmetic("Mul")
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", swapped=True)
    __floordiv__, __rfloordiv__ = _arithmetic("Div"), _arithmetic("Div", swapped=True)
    __mod__ = _arithmetic("Mod")
    at_least, at_most = _arithmetic("Max"), _arithmetic("Min")


Size = int | DynamicSize


@dataclass
class OnnxNode:
    op: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    attributes: dict[str, Any]
    scope: str = ""


@dataclass
class Body:
    """A graph that is an operator's attribute. It may read the tensors around it."""

    nodes: list[OnnxNode]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


@dataclass
class Candidates:
    """What a detector has decoded, before it suppresses any box."""

    labels: Sequence[int]
    """Those that its rows can have."""
    parts: dict[str, tuple[Tensor, range]]
    """By name, a tensor of (images, boxes, columns), and which of its columns are meant."""


@dataclass
class OnnxGraph:
    """Blobs are float32 tensors. Whatever no output needs is left out of the file."""

    scope: str = ""
    """The layer being lowered."""
    top_shapes: Sequence[Shape] = ()
    """Those of its tops, at the inputs' own sizes."""
    for_one_size: bool = False
    """The user asked for fixed shapes. OpenCV runs a file at any size, whatever that declares."""
    nodes: list[OnnxNode] = field(default_factory=list)
    watched: set[Tensor] = field(default_factory=set)
    delicate: set[str] = field(default_factory=set)
    """The layers that watch a bottom. They stay in float32 at any precision."""
    candidates: dict[str, Candidates] = field(default_factory=dict)
    """By the detector's layer."""

    def op(self, op: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        """None stands for an optional input that is left out."""
        return self.ops(op, 1, *inputs, **attributes)[0]

    def ops(self, op: str, count: int, *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
        """An operator with `count` outputs."""
        steps = (inputs[0].resizings if inputs and inputs[0] else ()) + _resizing(op, attributes)
        outputs = [Tensor(f"{self.scope}/{op}", resizings=steps) for _ in range(count)]
        self.nodes.append(OnnxNode(op, inputs, outputs, attributes, self.scope))
        return outputs

    def body(self, count: int, build: Callable[..., Sequence[Tensor]]) -> Body:
        """What `build` makes of `count` float tensors, as the body of a Scan."""
        inputs, outer = [Tensor(f"{self.scope}/step") for _ in range(count)], self.nodes
        self.nodes = []
        body = Body(self.nodes, inputs, [self.op("Identity", y) for y in build(*inputs)])
        self.nodes = outer
        return body

    def floats(self, values: Blob | ArrayLike, role: str = "constant") -> Tensor:
        array = values.values.read_on_host() if isinstance(values, Blob) else np.asarray(values)
        array = array if array.dtype.kind == "f" else array.astype(np.float32)
        return Tensor(f"{self.scope}/{role}", array.shape, constant=array)

    def integers(self, values: ArrayLike) -> Tensor:
        """A constant int64 tensor of any shape."""
        return Tensor(f"{self.scope}/integers", constant=np.asarray(values, np.int64))

    def int64(self, sizes: Iterable[Size]) -> Tensor:
        """A vector of sizes, some of which may be dynamic."""
        parts: list[Any] = list(sizes)
        if not any(isinstance(n, DynamicSize) for n in parts):
            return self.integers(parts)
        parts = [n.tensor if isinstance(n, DynamicSize) else self.integers([n]) for n in parts]
        return self.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def arange(self, stop: Size) -> Tensor:
        """0, 1, 2... as int64."""
        end = self.op("Gather", self.int64([stop]), self.integers(0))
        return self.op("Range", self.integers(0), end, self.integers(1))

    def affine(self, x: Tensor, scale: float, shift: float = 0) -> Tensor:
        """scale · x + shift, without the steps that would change nothing."""
        x = x if scale == 1 else self.op("Mul", x, self.floats(scale, "scale"))
        return self.op("Add", x, self.floats(shift, "shift")) if shift else x

    def cast(self, x: Tensor, dtype: DTypeLike = np.float32) -> Tensor:
        return self.op("Cast", x, to=np.dtype(dtype))

    def size(self, x: Tensor, axis: int) -> Size:
        """The size of a bottom's axis: a plain int unless it is dynamic."""
        axis %= len(x.shape)
        return self.measure(x, axis) if axis in x.dynamic else x.shape[axis]

    def sizes(self, x: Tensor) -> list[Size]:
        return [self.size(x, axis) for axis in range(len(x.shape))]

    def measure(self, x: Tensor, axis: int) -> DynamicSize:
        """The size of an axis of any tensor, taken when the graph runs."""
        return DynamicSize(self, self.op("Gather", self.op("Shape", x), self.integers([axis])))

    def reshape(self, x: Tensor, shape: Iterable[Size]) -> Tensor:
        """As in Caffe, 0 copies a size and −1 infers one."""
        return self.op("Reshape", x, self.int64(shape))

    def aligned(self, bottoms: Sequence[Tensor], but: int | None = None) -> list[Tensor]:
        """Bottoms that have equal sizes on all axes `but` one, in a form that shows it.

        Tools that follow dynamic sizes as formulas, such as ONNX Runtime's `quant_pre_process`,
        give up where two that came about in different ways meet.
        """
        plainest = min(bottoms, key=lambda x: len(x.resizings))
        if plainest.dynamic <= {0, but}:
            return list(bottoms)
        shape = [0 if axis == but else n for axis, n in enumerate(self.sizes(plainest))]
        same = [x if x.resizings == plainest.resizings else self.reshape(x, shape) for x in bottoms]
        for x in same:
            x.resizings = plainest.resizings
        return same

    def slice(self, x: Tensor, axis: int, start: Size, stop: Size = END) -> Tensor:
        return self.op("Slice", x, *(self.int64([n]) for n in (start, stop, axis)))

    def watch(self, *bottoms: Tensor) -> None:
        """Marks the bottoms of a layer that would hide an error, or jump at a rounding error.

        The check compares them, and then hands the net the graph's values to go on with.
        """
        self.watched.update(bottoms)
        self.delicate.add(self.scope)


def _resizing(op: str, attributes: dict[str, Any]) -> tuple[object, ...]:
    """What an operator does to the sides, if anything: a window's loss and stride on each."""
    if op in ("ConvTranspose", "Resize"):  # Those tools have no formula for these.
        return (object(),)
    kernel = np.array(attributes.get("kernel_shape", ()), int)
    pads = np.reshape(attributes.get("pads", [0] * 2 * len(kernel)), (2, len(kernel))).sum(0)
    losses = (kernel - 1) * attributes.get("dilations", 1) - pads
    strides = tuple(attributes.get("strides", ()))
    step = *losses.tolist(), *strides, attributes.get("ceil_mode", 0)
    return (step,) if losses.any() or set(strides) - {1} else ()
