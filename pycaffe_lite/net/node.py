"""A layer, connected to its blobs."""

from collections.abc import Mapping, Sequence
from math import prod

from pycaffe_lite.core import Array, Blob, Shape
from pycaffe_lite.errors import CaffeError, NetError, located, locating
from pycaffe_lite.graph import Op, Value
from pycaffe_lite.net.loss import WeightedTops


class Node:
    """Runs an op on blobs, keeps their shapes settled, and names the layer in any error.

    Some layers in place must not see their bottom overwritten, so they read a `hidden` blob. The
    values move there just before forward, and the gradients move back just after backward.
    """

    def __init__(
        self, op: Op, bottom: list[Blob], top: list[Blob], hidden: Mapping[Value, Blob]
    ) -> None:
        self.op, self.layer, self.top = op, op.layer, top
        self.bottom = [hidden.get(x, blob) for x, blob in zip(op.bottoms, bottom, strict=True)]
        self.hidden = [i for i, x in enumerate(op.bottoms) if x in hidden]
        """The positions of the hidden bottoms."""
        self._set_aside = {i: hidden[y] for i, y in enumerate(op.tops) if y in hidden}
        self.backward_top = list(top)
        """The tops, with the values that this layer left in them."""
        for i, blob in self._set_aside.items():
            self.backward_top[i] = Blob.joining(blob, top[i])
        self.reshapes = 0
        """How often the layer has worked out its shapes."""
        self._weighted = WeightedTops(op, top)
        self._param_shapes: list[Shape] = []
        self._shapes: list[Shape] | None = None

    def params(self) -> Sequence[Blob]:
        """The parameters as the passes see them, whatever a script has done to `layer.blobs`."""
        with locating(self.layer):
            self._check_params()
        return self.layer.slots or self.layer.blobs[: len(self._param_shapes)]

    def save_top(self, index: int) -> None:
        """Keeps a top for backward. The in-place layer after this one does that, if it runs."""
        if (saved := self._set_aside.get(index)) and self.layer.backward_reads_top:
            saved.reshape(*self.top[index].shape)
            saved.values.copy(self.top[index].values)

    def setup(self) -> None:
        with locating(self.layer):
            _check_count("bottom", len(self.bottom), self.layer.num_bottoms)
            _check_count("top", len(self.top), self.layer.num_tops)
            for i in self.hidden:
                self.bottom[i].reshape(*self.top[i].shape)
            self.layer.setup(self.bottom, self.top)
            self._reshape()
        self._param_shapes = _shapes(self.layer.blobs)
        self._weighted.restore_weights()

    def reshape(self) -> None:
        try:
            self._reshape()
        except CaffeError as error:
            raise located(error, self.layer) from None

    def check_values(self) -> None:
        try:
            self.layer.check_values()
        except CaffeError as error:
            raise located(error, self.layer) from None

    def forward(self, *, checked: bool = False) -> Array | float:
        """Returns this layer's share of the loss. `checked` says that `check_values` has run."""
        try:
            self._reshape()
            for i in self.hidden:
                self.bottom[i].values.take(self.top[i].values)
            if not checked:
                self.layer.check_values()
            self.layer.forward(self.bottom, self.top)
        except CaffeError as error:
            raise located(error, self.layer) from None
        return self._weighted.loss()

    def backward(self, *, checked: bool = False) -> None:
        if self.op.needs_backward:
            self.check_shapes()
            try:
                if not checked:
                    self.layer.check_values()
                self.layer.backward(self.backward_top, self.op.propagate_down, self.bottom)
            except CaffeError as error:
                raise located(error, self.layer) from None
            for i in self.hidden:
                if self.op.propagate_down[i]:
                    self.top[i].grads.take(self.bottom[i].grads)
        for i in self.op.blocked:
            self.layer.ops.clear(self.top[i].grads.write())

    def check_shapes(self) -> None:
        if self.layer.has_fixed_shapes and not self._is_settled():
            error = NetError("a blob has changed shape, so run forward before backward")
            raise located(error, self.layer)

    def _check_params(self) -> None:
        found, needed = _shapes(self.layer.blobs), self._param_shapes
        # As in Caffe, only the number of elements matters, and blobs that were added are unused.
        if list(map(prod, found[: len(needed)])) != list(map(prod, needed)):
            raise NetError(f"its blobs have shapes {found}, but it needs {needed}")

    def _is_settled(self) -> bool:
        return _shapes(self.bottom, self.top, self.layer.blobs) == self._shapes

    def _reshape(self) -> None:
        """Kernels check no bounds: they rely on the shapes that are settled here."""
        if not self.layer.reshape_reads_values and self._is_settled():
            return
        self._shapes = None
        self.reshapes += 1
        self._check_params()
        for i in self.hidden:
            self.bottom[i].reshape(*self.top[i].shape)
        self.layer.reshape(self.bottom, self.top)
        for i in self.hidden:
            before, after = self.bottom[i].shape, self.top[i].shape
            if before != after:
                raise NetError(f"it cannot work in place, since it turns {before} into {after}")
        self._shapes = _shapes(self.bottom, self.top, self.layer.blobs)


def _shapes(*groups: list[Blob]) -> list[Shape]:
    return [blob.shape for group in groups for blob in group]


def _check_count(kind: str, found: int, allowed: int | range) -> None:
    allowed = range(allowed, allowed + 1) if isinstance(allowed, int) else allowed
    if found not in allowed:
        wanted = " or ".join(map(str, allowed)) if len(allowed) <= 3 else f"at least {allowed[0]}"
        raise NetError(f"it has {found} {kind}{'s' * (found != 1)}, but takes {wanted}")
