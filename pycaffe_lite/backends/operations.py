"""What layers compute in inference, in the terms that a backend compiles into a plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.reference.lrn import Neighborhood
from pycaffe_lite.backends.window import Window


class Weights(Protocol):
    """What a plan needs of `core.storage.Buffer`."""

    shape: Shape

    def read(self) -> Array: ...

    def free_until_needed(self, refill: Callable[[Array], None]) -> None: ...


class Convolve(NamedTuple):
    w: Weights
    window: Window
    groups: int


class Multiply(NamedTuple):
    """y = x wᵀ, or x w if w `is_transposed`, with each item of x flattened."""

    w: Weights
    is_transposed: bool


class Affine(NamedTuple):
    """y = x · scale + shift. Each is one number, or one for each channel."""

    scale: Array = 1
    shift: Array = 0


class Rectify(NamedTuple):
    """y = x where x > 0, else x · slope. That is one number, or one for each channel."""

    slope: Array


class Add(NamedTuple):
    """The sum of two inputs."""


class Pool(NamedTuple):
    window: Window
    takes_maximum: bool


class Join(NamedTuple):
    axis: int


class Reshape(NamedTuple):
    """Each output has the input's elements, in their order."""


class Softmax(NamedTuple):
    axis: int


class LRN(NamedTuple):
    near: Neighborhood


class Call(NamedTuple):
    """Anything else. `function(inputs, outputs)` returns the results, and may use the outputs."""

    function: Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]


Operation = (
    Convolve | Multiply | Affine | Rectify | Add | Pool | Join | Reshape | Softmax | LRN | Call
)


@dataclass(eq=False)
class Tensor:
    """A value that is written once."""

    shape: Shape


@dataclass(eq=False)
class Instruction:
    operation: Operation
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    packed: dict[object, Any] = field(default_factory=dict)
    """Where the backend keeps its copies of the weights, for as long as those are unchanged."""
    sums_directly: bool = False
    """Whether each of a convolution's sums must follow from its own window alone, to the bit."""


@dataclass
class Request:
    """All that a plan is compiled from."""

    instructions: Sequence[Instruction]
    inputs: dict[Tensor, Array]
    """Each run reads these very arrays."""
    outputs: Sequence[tuple[Tensor, Callable[[Array], None]]]
    """Each function is shown its tensor's values, which it must copy."""
    needed_later: set[Tensor]
    """What later layers read. Other outputs are only looked at, which must change no result."""
    workspace: dict[str, Array]
    """Memory that plans share if they never run at once."""
