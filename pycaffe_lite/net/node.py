"""A layer, connected to its blobs."""

from collections.abc import Container
from math import prod

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.errors import CaffeError, NetError, located


class Node:
    """Runs one layer, names it in any error, and makes working in place safe for all layers.

    A layer that must not see its bottom overwritten gets a hidden blob instead. The values move
    there just before forward, and the gradients move back just after backward.
    """

    def __init__(
        self, layer: Layer, bottom: list[Blob], top: list[Blob], loss_weights: list[float]
    ) -> None:
        self.layer, self.bottom, self.top, self.loss_weights = layer, bottom, top, loss_weights
        self.needs_backward = False
        self.propagate_down = [False] * len(bottom)
        self.in_place = [i for i, (x, y) in enumerate(zip(bottom, top, strict=False)) if x is y]
        self.blocked: list[Blob] = []
        """In-place blobs whose gradient must not get past this layer."""
        self.hidden: list[int] = []
        """The bottoms that are hidden blobs."""
        self.backward_top = list(top)
        """The tops, with the values that this layer left in them."""
        self.reshapes = 0
        """How often the layer has worked out its shapes."""
        self._keepers: list[tuple[Node, int]] = []
        """The layers in place after this one, with the bottom where each saves a top for it."""
        self._losses = [(blob, w) for blob, w in zip(top, loss_weights, strict=True) if w]
        self._weighted_shapes: list[Shape] = []
        self._param_shapes: list[Shape] = []
        self._shapes: list[Shape] | None = None

    def overwrite(self, index: int, writer: "Node", writer_index: int) -> None:
        """Arranges for this layer to work in place on a top of `writer`."""
        writer.layer.overwritten_tops.add(writer_index)
        self.layer.overwritten_tops.add(index)
        if writer.layer.backward_reads_top or not self.layer.works_in_place:
            self.hidden.append(index)
            self.bottom[index] = Blob(self.top[index].shape)
            writer.backward_top[writer_index] = Blob.joining(self.bottom[index], self.top[index])
        if writer.layer.backward_reads_top:
            writer._keepers.append((self, index))

    def keep_tops(self, ran: Container["Node"]) -> None:
        """After a pass that ended early, saves what the layers that never ran would have."""
        for keeper, i in self._keepers:
            if keeper not in ran:
                keeper.bottom[i].reshape(*keeper.top[i].shape)
                keeper.bottom[i].values.copy(keeper.top[i].values)

    def setup(self) -> None:
        try:
            _check_count("bottom", len(self.bottom), self.layer.num_bottoms)
            _check_count("top", len(self.top), self.layer.num_tops)
            self.layer.setup(self.bottom, self.top)
            self._reshape()
            self._param_shapes = _shapes(self.layer.blobs)
        except CaffeError as error:
            raise located(error, self.layer) from None
        self._weigh_losses()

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
        if not self._losses:
            return 0.0
        self._weigh_losses()
        return sum((blob.values.read() * blob.grads.read()).sum() for blob, _ in self._losses)

    def backward(self, *, checked: bool = False) -> None:
        if self.needs_backward:
            self.check_shapes()
            try:
                if not checked:
                    self.layer.check_values()
                self.layer.backward(self.backward_top, self.propagate_down, self.bottom)
            except CaffeError as error:
                raise located(error, self.layer) from None
            for i in self.hidden:
                if self.propagate_down[i]:
                    self.top[i].grads.take(self.bottom[i].grads)
        for blob in self.blocked:
            blob.grads.write().fill(0)

    def check_shapes(self) -> None:
        if self.layer.has_fixed_shapes and not self._is_settled():
            error = NetError("a blob has changed shape, so run forward before backward")
            raise located(error, self.layer)

    def _is_settled(self) -> bool:
        return _shapes(self.bottom, self.top, self.layer.blobs) == self._shapes

    def _reshape(self) -> None:
        """Kernels check no bounds: they rely on the shapes that are settled here."""
        if not self.layer.reshape_reads_values and self._is_settled():
            return
        self._shapes = None
        self.reshapes += 1
        found, needed = _shapes(self.layer.blobs), self._param_shapes
        # As in Caffe, only the number of elements matters, and blobs that were added are unused.
        if list(map(prod, found[: len(needed)])) != list(map(prod, needed)):
            raise NetError(f"its blobs have shapes {found}, but it needs {needed}")
        for i in self.hidden:
            self.bottom[i].reshape(*self.top[i].shape)
        self.layer.reshape(self.bottom, self.top)
        for i in self.hidden:
            before, after = self.bottom[i].shape, self.top[i].shape
            if before != after:
                raise NetError(f"it cannot work in place, since it turns {before} into {after}")
        self._shapes = _shapes(self.bottom, self.top, self.layer.blobs)

    def _weigh_losses(self) -> None:
        """A loss top's gradient is its weight. Users may change it, so it is set only if lost."""
        shapes = [blob.shape for blob, _ in self._losses]
        if shapes != self._weighted_shapes or self.in_place:
            self._weighted_shapes = shapes
            for blob, weight in self._losses:
                blob.grads.write().fill(weight)


def _shapes(*groups: list[Blob]) -> list[Shape]:
    return [blob.shape for group in groups for blob in group]


def _check_count(kind: str, found: int, allowed: int | range) -> None:
    allowed = range(allowed, allowed + 1) if isinstance(allowed, int) else allowed
    if found not in allowed:
        wanted = " or ".join(map(str, allowed)) if len(allowed) <= 3 else f"at least {allowed[0]}"
        raise NetError(f"it has {found} {kind}{'s' * (found != 1)}, but takes {wanted}")
