"""Layers that move values between blobs without computing new ones."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.operations import Join, Operation, Reshape
from pycaffe_lite.core import ONE_OR_MORE, Blob, Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.storage import Buffer


@register("Split")
class Split(Layer):
    """Gives each reader of a blob a gradient of its own, and adds those up."""

    num_tops = ONE_OR_MORE
    roles = Role.VIEW | Role.ROUTING | Role.PER_CHANNEL
    uses_only_ops = True

    def operations(self) -> Sequence[Operation]:
        return [Reshape()]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for index, blob in enumerate(top):
            if index in self.overwritten_tops:
                blob.values.copy(bottom[0].values)
            else:
                blob.values.share(bottom[0].values)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        terms = [blob.grads.read_any() for blob in top]
        self.ops.weighted_sum(terms, [1] * len(terms), bottom[0].grads.write_any(like=terms[0]))


@register("Silence")
class Silence(Layer):
    """Reads blobs and makes nothing, so that they are not among the net's outputs."""

    num_bottoms, num_tops = ONE_OR_MORE, 0

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        pass

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        for blob, propagate in zip(bottom, propagate_down, strict=True):
            if propagate:
                blob.grads.write().fill(0)


@register("Parameter")
class LearnedBlob(Layer):
    """Shows a learned blob, which starts as zeros, as its top."""

    num_bottoms = 0

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.weight = self.add_param(tuple(self.spec.parameter_param.shape.dim))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*self.weight.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        top[0].values.copy(self.weight.values)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self.weight.grads.update()[...] += top[0].grads.read_any()


class Partition(Layer):
    """One blob on one side, and on the other its parts, which have `sizes` along `axis`."""

    roles = Role.ROUTING
    axis: int
    sizes: list[int]

    def choose_axis(self, blob: Blob, p: Any, old_name: str) -> None:
        if p.HasField("axis") and p.HasField(old_name):
            raise NetError(f"give either axis or {old_name}, not both")
        self.axis = blob.canonical_axis(getattr(p, old_name) if p.HasField(old_name) else p.axis)

    def resized(self, shape: Shape, size: int) -> Shape:
        return *shape[: self.axis], size, *shape[self.axis + 1 :]

    def join(self, parts: Sequence[Buffer], whole: Buffer) -> None:
        sources = [part.read_any() for part in parts]
        joined = whole.write_any(like=max(sources, key=lambda source: source.size))
        for source, region in zip(sources, self._regions(joined), strict=True):
            self.ops.copy(source, region)

    def cut(self, whole: Buffer, parts: Sequence[Buffer], wanted: Sequence[bool]) -> None:
        joined = whole.read_any()
        for part, region, write in zip(parts, self._regions(joined), wanted, strict=True):
            if write:
                self.ops.copy(region, part.write_any(like=joined))

    def _regions(self, joined: Array) -> Iterator[Array]:
        for start, stop in pairwise(accumulate(self.sizes, initial=0)):
            yield joined[(slice(None),) * self.axis + (slice(start, stop),)]


@register("Concat")
class Concat(Partition):
    """Joins the bottoms along `axis`."""

    num_bottoms = ONE_OR_MORE
    uses_only_ops = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.choose_axis(bottom[0], self.spec.concat_param, "concat_dim")
        shape = bottom[0].shape
        for other in (blob.shape for blob in bottom):
            if len(other) != len(shape) or self.resized(other, shape[self.axis]) != shape:
                raise NetError(f"bottoms {shape} and {other} may differ only on axis {self.axis}")
        self.sizes = [blob.shape[self.axis] for blob in bottom]
        top[0].reshape(*self.resized(shape, sum(self.sizes)))

    def channel_places(self, places: Array, index: int, bottom: Blobs, top: Blobs) -> Array | None:
        return places + sum(self.sizes[:index]) if self.axis == 1 else None

    def operations(self) -> Sequence[Operation]:
        return [Join(self.axis)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.join([blob.values for blob in bottom], top[0].values)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self.cut(top[0].grads, [blob.grads for blob in bottom], propagate_down)


@register("Slice")
class Slice(Partition):
    """Cuts the bottom along `axis`: at each `slice_point` or, without any, into equal parts."""

    num_tops = ONE_OR_MORE
    uses_only_ops = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.slice_param, bottom[0].shape
        self.choose_axis(bottom[0], p, "slice_dim")
        points, length = list(p.slice_point), shape[self.axis]
        if not points:
            if length % len(top):
                raise NetError(f"axis {self.axis} of {shape} has no {len(top)} equal parts")
            self.sizes = [length // len(top)] * len(top)
        else:
            if len(points) != len(top) - 1:
                raise NetError(f"slice_point {points} makes {len(points) + 1} tops, not {len(top)}")
            self.sizes = [stop - start for start, stop in pairwise([0, *points, length])]
            if min(self.sizes[:-1]) < 1 or self.sizes[-1] < 0:
                raise NetError(f"slice_point {points} must rise, from above 0 to at most {length}")
        for blob, size in zip(top, self.sizes, strict=True):
            blob.reshape(*self.resized(shape, size))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.cut(bottom[0].values, [blob.values for blob in top], [True] * len(top))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self.join([blob.grads for blob in top], bottom[0].grads)
