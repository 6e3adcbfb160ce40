"""The base of all layers, and the registry of their types."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import ArrayModule, Shape
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.fillers import fill
from pycaffe_lite.core.params import BlobList, Slot
from pycaffe_lite.errors import NetError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array

ONE_OR_MORE = range(1, 2**31)
ONE_OR_TWO = range(1, 3)


class Layer:
    """A net calls `setup` and `fill_params` once, then `reshape` whenever shapes have changed.

    `backward` adds to its parameters' gradients and overwrites those of its bottoms. A layer
    raises NetError for what it cannot do; the net adds the layer's name to the message.
    """

    num_bottoms: int | range = 1
    num_tops: int | range = 1
    is_loss = False
    """Its first top has loss weight 1 by default, and may be left unnamed."""
    learns = True
    """False if its blobs are statistics, which a solver must leave alone."""
    works_in_place = False
    """It is right with one blob as bottom and top. If not, the net keeps them apart."""
    backward_reads_top = False
    """`backward` needs the top's values, so the net saves them from later in-place layers."""
    has_fixed_shapes = True
    """False if `forward` may reshape its tops, so that `backward` has to check them itself."""
    reshape_reads_values = False
    """True if `reshape` depends on more than shapes, and so must run before each `forward`."""
    needs_host = False
    """True if a pass does more than launch the same kernels each time, so a GPU cannot replay it:
    it reads or writes host memory, draws from the random stream, or keeps state outside blobs."""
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
        self.unfilled: list[tuple[Blob, pb.FillerParameter]] = []
        """They wait for `fill_params`, so that setting up takes no memory."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Checks the settings and creates the parameters."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Shapes the tops. By default there is one, shaped like the first bottom."""
        top[0].reshape(*bottom[0].shape)

    def check_values(self) -> None:
        """Refuses bad input before each pass. It may use the host, whatever `needs_host` says."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        raise NotImplementedError

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Is called only if a parameter or a differentiable bottom needs its gradient."""
        raise NotImplementedError

    def differentiable(self, bottom_index: int) -> bool:
        """Whether a gradient can flow to this bottom. None flows to labels."""
        return True

    def is_weight(self, param: Blob) -> bool:
        """Whether a parameter holds filters or rows, and not biases, scales or statistics."""
        return len(param.shape) > 1

    def unit_shape(self, param: Blob) -> Shape:
        """A parameter as (groups, any, outputs, any): one filter or row to a group and output."""
        return 1, 1, (param.shape or (1,))[0], prod(param.shape[1:])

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
