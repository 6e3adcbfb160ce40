"""Fully connected layers, on features or on indices."""

from collections.abc import Sequence
from math import prod

from pycaffe_lite.backends.operations import Affine, Multiply, Operation
from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, Role, Shape, register
from pycaffe_lite.core.blob import doubles
from pycaffe_lite.layer_types.labels import indices


@register("InnerProduct")
class InnerProduct(Layer):
    """y = x Wᵀ + b, with all axes from `axis` on flattened into one.

    W is (num_output, fan_in), or the reverse under `transpose`.
    """

    roles, settings_field = Role.LINEAR | Role.MIXES_CHANNELS, "inner_product_param"
    uses_only_ops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.inner_product_param
        self.add_weight(bottom, transpose=p.transpose)
        self.bias = self.add_param((self.fan_out,), p.bias_filler) if p.bias_term else None

    def add_weight(self, bottom: Blobs, *, transpose: bool) -> None:
        p = getattr(self.spec, self.settings_field)
        self.axis = bottom[0].canonical_axis(p.axis)
        self.fan_in, self.fan_out = prod(bottom[0].shape[self.axis :]), int(p.num_output)
        if not self.fan_out:
            raise NetError(f"{self.settings_field} needs a num_output")
        if not self.fan_in:
            raise NetError(f"input {bottom[0].shape} has no features")
        self.transpose = transpose
        shape = (self.fan_in, self.fan_out) if transpose else (self.fan_out, self.fan_in)
        self.weight = self.add_param(shape, p.weight_filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        self.axis = bottom[0].canonical_axis(getattr(self.spec, self.settings_field).axis)
        if (found := prod(shape[self.axis :])) != self.fan_in:
            raise NetError(f"input {shape} has {found} features; the weights take {self.fan_in}")
        top[0].reshape(*shape[: self.axis], self.fan_out)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values.read(-1, self.fan_in), top[0].values.write(-1, self.fan_out)
        self.ops.gemm(x, self.matrix().T, out=y)
        if self.bias is not None:
            self.ops.channel_affine(y, y, shift=self.bias.values.read())

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, dy = bottom[0].values.read(-1, self.fan_in), top[0].grads.read(-1, self.fan_out)
        if self.weight.needs_grad:
            self.ops.gemm(dy.T, x, out=self.out_by_in(self.weight.grads.update()), add=True)
        self.add_channel_sums(self.bias, dy)
        if propagate_down[0]:
            self.ops.gemm(dy, self.matrix(), out=bottom[0].grads.write(-1, self.fan_in))

    def operations(self) -> Sequence[Operation]:
        if self.axis != 1:
            return ()
        return [
            Multiply(self.weight.values, self.transpose),
            Affine(shift=doubles(self.bias) if self.bias else 0),
        ]

    def unit_shape(self, param: Blob) -> Shape:
        if self.transpose and param.shape == self.weight.shape:
            return 1, self.fan_in, self.fan_out, 1
        return super().unit_shape(param)

    def weight_uses(self, param: Blob, bottom: Blobs, top: Blobs) -> int:
        return top[0].count // self.fan_out

    def matrix(self) -> Array:
        """W as the passes use it, with a row for each output."""
        return self.out_by_in(self.weight.values.read())

    def out_by_in(self, w: Array) -> Array:
        return w.T if self.transpose else w


@register("Embed")
class Embed(Layer):
    """y = W[x] + b: each index in x picks a row of W, which is (input_dim, num_output)."""

    roles, needs_host = Role.LINEAR, True
    differentiable_bottoms = ()

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.embed_param
        if not (p.input_dim and p.num_output):
            raise NetError("embed_param needs an input_dim and a num_output")
        self.rows, self.fan_out = p.input_dim, p.num_output
        self.weight = self.add_param((self.rows, self.fan_out), p.weight_filler)
        self.bias = self.add_param((self.fan_out,), p.bias_filler) if p.bias_term else None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape, self.fan_out)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        y = top[0].values.write(-1, self.fan_out)
        y[...] = self.weight.values.read()[self._picked(bottom)]
        if self.bias is not None:
            y += self.bias.values.read()

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy = top[0].grads.read(-1, self.fan_out)
        if self.weight.needs_grad:
            self.ops.add_rows(self.weight.grads.update(), self._picked(bottom), dy)
        self.add_channel_sums(self.bias, dy)

    def _picked(self, bottom: Blobs) -> Array:
        return indices(self.xp, bottom[0].values.read(-1), self.rows, "index", "rows (input_dim)")
