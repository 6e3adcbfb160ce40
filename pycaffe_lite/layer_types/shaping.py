"""Layers that give one blob's values another shape."""

from collections.abc import Sequence
from math import prod

import numpy as np

from pycaffe_lite.backends import operations
from pycaffe_lite.backends.operations import Operation
from pycaffe_lite.core import Array, Blobs, Layer, NetError, Role, Shape, register


class View(Layer):
    """The same elements in the same order. Subclasses give the new shape."""

    roles = Role.VIEW | Role.ROUTING

    def operations(self) -> Sequence[Operation]:
        return [operations.Reshape()]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values, top[0].values
        if self.overwritten_tops:
            self.ops.copy(x.read(-1), y.write(-1))
        else:
            y.share(x)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self.ops.copy(top[0].grads.read(-1), bottom[0].grads.write(-1))


@register("Flatten")
class Flatten(View):
    """Merges the axes from `axis` to `end_axis`, both included."""

    operations = View.operations
    uses_only_ops = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.flatten_param, bottom[0].shape
        start, stop = bottom[0].canonical_axis(p.axis), bottom[0].canonical_axis(p.end_axis) + 1
        if stop < start:
            raise NetError(f"end_axis {p.end_axis} comes before axis {p.axis} in input {shape}")
        self.axes = range(start, stop)
        top[0].reshape(*shape[:start], prod(shape[start:stop]), *shape[stop:])

    def channel_places(self, places: Array, index: int, bottom: Blobs, top: Blobs) -> Array | None:
        if top[0].shape != bottom[0].around(0)[1:]:
            return None
        size = prod(bottom[0].shape[2:])
        return (places[:, :, None] * size + np.arange(size)).reshape(len(places), -1)


@register("Reshape")
class Reshape(View):
    """Replaces `num_axes` axes, from `axis` on, by `shape`. There, 0 copies and −1 infers."""

    operations = View.operations
    uses_only_ops = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, old = self.spec.reshape_param, bottom[0].shape
        start = p.axis if p.axis >= 0 else len(old) + 1 + p.axis
        stop = len(old) if p.num_axes == -1 else start + p.num_axes
        if not 0 <= start <= stop <= len(old):
            raise NetError(f"axis {p.axis} with num_axes {p.num_axes} does not fit input {old}")
        self.axes, dims = range(start, stop), list(p.shape.dim)
        if dims.count(-1) > 1 or min(dims, default=0) < -1:
            raise NetError(f"shape {dims} may have one -1, and no other negative size")
        if 0 in dims[len(old) - start :]:
            raise NetError(f"a 0 in shape {dims} has no axis of input {old} to copy")
        new = [*old[:start], *(n or old[i] for i, n in enumerate(dims, start)), *old[stop:]]
        if -1 in new and (known := -prod(new)):
            new[new.index(-1)] = bottom[0].count // known
        if -1 in new or prod(new) != bottom[0].count:
            raise NetError(f"shape {dims} does not fit the {bottom[0].count} values of input {old}")
        top[0].reshape(*new)


class Transposing(Layer):
    """Views the bottom with the shape `folded`, and puts those axes in `order`."""

    folded: Shape
    order: Shape

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values
        view = x.read_any() if x.shape == self.folded else x.read(*self.folded)
        moved = view.transpose(self.order)
        top[0].values.write(*moved.shape)[...] = moved

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        moved = bottom[0].grads.write(*self.folded).transpose(self.order)
        moved[...] = top[0].grads.read(*moved.shape)


@register("Tile")
class Tile(Layer):
    """Joins `tiles` copies of the bottom along `axis`."""

    roles = Role.ROUTING

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.tiles: int = self.spec.tile_param.tiles
        if self.tiles < 1:
            raise NetError(f"tiles must be above 0, not {self.tiles}")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].canonical_axis(self.spec.tile_param.axis)
        shape = list(bottom[0].shape)
        self._outer, self._block = prod(shape[: self.axis]), prod(shape[self.axis :])
        shape[self.axis] *= self.tiles
        top[0].reshape(*shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read(self._outer, 1, self._block)
        top[0].values.write(self._outer, self.tiles, self._block)[...] = x

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy = top[0].grads.read(self._outer, self.tiles, self._block)
        dy.sum(axis=1, out=bottom[0].grads.write(self._outer, self._block))


@register("Crop")
class Crop(Layer):
    """Cuts the first bottom's axes from `axis` on to the second's sizes, starting at `offset`."""

    num_bottoms = 2

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, (shape, model) = self.spec.crop_param, (blob.shape for blob in bottom)
        if len(model) != len(shape):
            raise NetError(f"bottoms {shape} and {model} must have the same number of axes")
        self.axis = bottom[0].canonical_axis(p.axis)
        given, cropped = list(p.offset) or [0], len(shape) - self.axis
        if len(given) not in (1, cropped):
            raise NetError(f"offset has {len(given)} values for {cropped} cropped axes")
        starts = [0] * self.axis + given * (cropped // len(given))
        sizes = shape[: self.axis] + model[self.axis :]
        self.region = tuple(slice(i, i + n) for i, n in zip(starts, sizes, strict=True))
        if any(part.stop > n for part, n in zip(self.region, shape, strict=True)):
            raise NetError(f"a crop of {sizes} at offset {given} does not fit input {shape}")
        top[0].reshape(*sizes)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        top[0].values.write_any(like=x)[...] = x[self.region]

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy = top[0].grads.read_any()
        if propagate_down[0]:
            dx = bottom[0].grads.write_any(like=dy)
            dx.fill(0)
            dx[self.region] = dy
        if any(propagate_down[1:]):  # It lends only its shape, but is often a trained layer's top.
            bottom[1].grads.write_any(like=dy).fill(0)
