"""The base of all layers."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import Array, ArrayModule, Shape
from pycaffe_lite.backends.operations import Operation
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.window import Window
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.fillers import fill
from pycaffe_lite.core.params import BlobList, Slot
from pycaffe_lite.core.roles import Role
from pycaffe_lite.errors import NetError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import StoredArray, StoredWeights, decode_array

ONE_OR_MORE = range(1, 2**31)
ONE_OR_TWO = range(1, 3)


class Layer:
    """A net calls `setup` and `fill_params` once, then `reshape` whenever shapes have changed.

    `backward` adds to its parameters' gradients and overwrites those of its bottoms. A layer
    raises NetError for what it cannot do; the net adds the layer's name to the message.
    """

    num_bottoms: int | range = 1
    num_tops: int | range = 1
    differentiable_bottoms: Container[int] = range(2**31)
    """The positions of the bottoms that a gradient can flow to. None flows to labels."""
    roles = Role.NONE
    settings_field = ""
    """The name of its own block of settings."""
    window: Window | None = None
    fuses_as: str | None = None
    """Its part in a BatchNorm, Scale and ReLU that run as one: normalize, scale or rectify."""
    state: Blob | None = None
    """What a recurrent layer carries from one pass to the next."""
    learns = True
    """False if its blobs are statistics, which a solver must leave alone."""
    works_in_place = False
    """True if one blob can be both its bottom and its top. If not, the net keeps them apart."""
    backward_reads_top = False
    """`backward` needs the top's values, so the net saves them from later in-place layers."""
    has_fixed_shapes = True
    """False if `forward` may reshape its tops, so that `backward` has to check them itself."""
    reshape_reads_values = False
    """True if `reshape` depends on more than shapes, and so must run before each `forward`."""
    needs_host = False
    """True if a pass does more than launch the same kernels each time, so a GPU cannot replay it:
    it reads or writes host memory, draws from the random stream, or keeps state outside blobs."""
    uses_only_ops = False
    """True if its passes touch arrays only through `ops`, so the CPU can replay them. A subclass
    has to say so again."""
    checks_bottoms = False
    """True if `check_values` reads a bottom, and so must wait for the layers before it."""

    def __init__(self, spec: pb.LayerParameter, defined_in: Path | None = None) -> None:
        self.spec = spec
        self.name: str = spec.name
        self.type: str = spec.type
        self.phase: int = spec.phase
        self.defined_in = defined_in
        self._blobs = BlobList()
        self.slots: list[Blob] = []
        """What `add_param` returned. Passes use these, since a script may edit `blobs`."""
        self.overwritten_tops: set[int] = set()
        """The tops that a layer changes in place. They must not share a bottom's memory."""
        self.gets_sparse_gradient = False
        """Whether most of its top's gradient will be zeros. Only speed may depend on it."""
        self.unfilled: list[tuple[Blob, pb.FillerParameter]] = []
        """The blobs that `fill_params` has yet to fill. Until then they take no memory."""
        self.placeholders: dict[int, str] = {}
        """The tops for which the data has no values, each with the reason. No loss may use them."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Checks the settings and creates the parameters."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Shapes the tops, by default like the first bottom."""
        for blob in top:
            blob.reshape(*bottom[0].shape)

    def check_values(self) -> None:
        """Refuses bad input before each pass. It may use the host, whatever `needs_host` says."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        raise NotImplementedError

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        """Is called only if a parameter or a differentiable bottom needs its gradient."""
        raise NotImplementedError

    def differentiable(self, bottom_index: int) -> bool:
        return bottom_index in self.differentiable_bottoms

    def own_arrays(self, stored: StoredWeights) -> dict[int, StoredArray]:
        """Its arrays from a weights file that has some, in the order and shapes of its blobs."""
        return stored[self.name]

    def is_weight(self, param: Blob) -> bool:
        """Whether a parameter holds filters or rows, and not biases, scales or statistics."""
        return len(param.shape) > 1

    def unit_shape(self, param: Blob) -> Shape:
        """A 4-axis view of a parameter, in which [g, :, k, :] is filter or row k of group g."""
        return 1, 1, (param.shape or (1,))[0], prod(param.shape[1:])

    @property
    def statistics(self) -> Sequence[Blob]:
        """The parameters that a forward pass may change."""
        return () if self.learns else self.blobs

    def weight_uses(self, param: Blob, bottom: Blobs, top: Blobs) -> int:
        """How often a forward pass multiplies by each element of a weight matrix or kernel."""
        return 0

    def channel_affine(self) -> tuple[Array, Array] | None:
        """In float64, the scale and shift for each channel, if that is all that the layer does."""
        return None

    def operations(self) -> Sequence[Operation]:
        """What `forward` does at the present shapes, as steps in turn, if they can say it.

        A compiled plan merges these. Only products refer to the weights; others copy them.
        """
        return ()

    def channel_places(self, places: Array, index: int, bottom: Blobs, top: Blobs) -> Array | None:
        """Maps positions on axis 1 of a bottom to those in the top. None if channels are mixed."""
        return places if Role.PER_CHANNEL in self.roles else None

    def inference_spec(self, freeze_statistics: bool) -> pb.LayerParameter:
        """Its definition for a TEST net that will be given its weights."""
        spec = pb.copy_of(self.spec)
        for field in ("include", "exclude", "loss_weight", "propagate_down", "blobs"):
            spec.ClearField(field)
        for block, name, _ in list(fillers(spec)):
            if name != "data_filler":  # Drawing weights would move a training run's random stream.
                block.ClearField(name)
        spec.phase = pb.TEST
        return spec

    def recalibration_spec(self) -> pb.LayerParameter:
        """Its definition for a net that gathers statistics of the training data."""
        return self.spec

    def prediction_spec(self) -> pb.LayerParameter | None:
        """For a loss, the layer that turns its first bottom into a prediction, if one is needed."""
        return None

    def shape_without_data(self, top: Blobs, given: Shape | None, opened: bool) -> list[str] | None:
        """For a source in `check`: shapes the tops from the settings and the first's `given` shape.

        Returns what it had to assume, or None if it cannot.
        """
        return None

    def mark(self) -> Callable[[], None] | None:
        """Returns a function that undoes later passes, except for `statistics` and `state`."""
        progress = self.save_progress()
        return None if progress is None else partial(self.restore_progress, progress)

    def save_progress(self) -> pb.LayerProgress | None:
        """What a resumed run needs from this layer, beyond its blobs."""
        return None

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        """The reverse of `save_progress`."""

    @property
    def blobs(self) -> BlobList:
        """As in pycaffe, a script may edit this list, but not replace it."""
        return self._blobs

    @property
    def public(self) -> Any:
        """What a script finds in `net.layers`."""
        return self

    @property
    def ops(self) -> Backend:
        return backends.current()

    @property
    def xp(self) -> ArrayModule:
        return backends.current().xp

    def add_param(self, shape: Shape, filler: pb.FillerParameter | None = None) -> Blob:
        """A new parameter: from the definition's own `blobs`, or the filler, or else zeros."""
        param, position = Blob(shape), len(self.blobs)
        if position < len(self.spec.blobs):
            given = decode_array(self.spec.blobs[position], f"blob {position}")
            if not given.fits(shape):
                raise NetError(f"blob {position} has shape {given.values.shape}, not {shape}")
            param.values.assign(given.values)
        elif filler is not None:
            self.unfilled.append((param, filler))
        self.blobs.append(param)
        self.slots.append(Slot(self.blobs, position))
        return self.slots[-1]

    def add_channel_sums(self, param: Blob | None, dy: Array, times: Array | None = None) -> None:
        """Adds Σ dy · times over each channel to a bias's or scale's gradient, if it needs one."""
        if param is not None and param.needs_grad:
            self.ops.copy(self.ops.channel_sums(dy, times), param.grads.update(-1), add=True)

    @classmethod
    def declares(cls, attribute: str) -> bool:
        """Whether its own class sets it. A subclass may compute something else than its base."""
        return attribute in vars(cls)

    def fill_params(self) -> None:
        for blob, filler in self.unfilled:
            fill(blob, filler)
        self.unfilled.clear()

    def __str__(self) -> str:
        return describe(self.spec)

    def __repr__(self) -> str:
        shapes = "".join(f" {blob.shape}" for blob in self.blobs)
        return f"<{self.type} {self.name!r}{shapes}>"


def describe(spec: pb.LayerParameter) -> str:
    return f"layer '{spec.name}' ({spec.type})"


def roles_by_name(spec: pb.LayerParameter, kind: str) -> Role:
    """Guesses the roles of a user's or an unknown layer, from its wiring and its type's name."""
    if any(spec.loss_weight) or re.search("(Loss|Accuracy)(Layer)?$", kind):
        return Role.SCORER
    return Role.NONE if spec.bottom else Role.SOURCE


def fillers(spec: pb.LayerParameter) -> Iterator[tuple[Any, str, pb.FillerParameter]]:
    """Each filler in a layer's settings, as (the block that holds it, its field, the filler)."""
    for field, block in spec.ListFields():
        for inner, value in block.ListFields() if field.name.endswith("_param") else ():
            if inner.message_type is pb.FillerParameter.DESCRIPTOR:
                for filler in [value] if isinstance(value, pb.FillerParameter) else value:
                    yield block, inner.name, filler
