"""What RNN and LSTM share: the loop over time, and the state that outlives a forward pass."""

from collections.abc import Container
from math import prod
from operator import iadd

from pycaffe_lite.core import Array, Blob, Blobs, Layer, Role, Shape, register
from pycaffe_lite.errors import FileError, NetError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, encode_array

ParamPlan = list[tuple[Shape, pb.FillerParameter]]


class Recurrent(Layer):
    """z = Wx·x + b + Ws·static + Wh·(cont·h), which a cell turns into the next state.

    The bottoms are x (T, N, ...), cont (T, N), which is 0 where a sequence starts, and an
    optional static (N, ...). The state is h, then whatever else the cell keeps. It carries over
    to the next forward pass, unless `expose_hidden` makes its start the last bottoms and its end
    the last tops, each (1, N, H). Either way, no gradient crosses between passes.
    """

    num_bottoms, num_tops = range(2, 6), range(1, 4)
    roles = Role.LINEAR
    differentiable_bottoms: Container[int] = (0, 2, 3, 4)
    state: Blob
    num_gates = num_states = 1
    """The sizes of z and of the state, in units of H."""

    def step(self, z: Array, cont: Array, before: Array, after: Array) -> None:
        """Sets the state `after`, (states, N, H). It may leave in z what `step_grad` needs."""
        raise NotImplementedError

    def step_grad(
        self, z: Array, cont: Array, before: Array, after: Array, dstate: Array, dz: Array
    ) -> None:
        """Sets dz, and takes `dstate` back a step in all but h."""
        raise NotImplementedError

    def emit(self, h: Array, top: Blob) -> None:
        """Makes the output from every step's h."""
        self.ops.copy(h, top.values.write(*h.shape))

    def emit_grad(self, h: Array, top: Blob) -> Array:
        """The gradient that reaches h through the output."""
        return top.grads.read(*h.shape)

    def continuations(self, bottom: Blobs) -> Array:
        """cont, as (T, N, 1)."""
        return bottom[1].values.read()[..., None]

    def output_params(self) -> ParamPlan:
        return []

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.recurrent_param
        if not p.num_output:
            raise NetError("recurrent_param needs a num_output")
        self.size, exposed = p.num_output, self.num_states * p.expose_hidden
        if len(top) != 1 + exposed or len(bottom) - exposed not in (2, 3):
            raise NetError(
                f"with expose_hidden: {str(p.expose_hidden).lower()} it takes {2 + exposed} or "
                f"{3 + exposed} bottoms and {1 + exposed} top{'s' * bool(exposed)}, "
                f"not {len(bottom)} and {len(top)}"
            )
        self.has_static = len(bottom) - exposed == 3
        self._add_params(self._fan_ins(bottom), steps=bottom[0].shape[0])
        self.add_buffers()

    def add_buffers(self) -> None:
        self.z, self.fed_back, self.states = Blob(), Blob(), Blob()
        # Streams come first, so that those which remain in a smaller batch keep their state.
        self.state = Blob()

    def _add_params(self, fan_ins: list[int], steps: int) -> None:
        p, width = self.spec.recurrent_param, self.num_gates * self.size
        self.wx = self.add_param((width, fan_ins[0]), p.weight_filler)
        self.bias = self.add_param((width,), p.bias_filler)
        self.ws = self.add_param((width, fan_ins[1]), p.weight_filler) if self.has_static else None
        plan = [((width, self.size), p.weight_filler), *self.output_params()]
        self.wh, *_ = [self.add_param(shape, filler) for shape, filler in plan]
        # Caffe fills these anew for each later step and drops them, which moves the random stream.
        dropped = [(Blob(shape), filler) for shape, filler in plan if filler.type != "constant"]
        self.unfilled += dropped * (steps - 1)

    def _fan_ins(self, bottom: Blobs) -> list[int]:
        """The features of x and of static, once the inputs' shapes are found to agree."""
        x, cont = bottom[0].shape, bottom[1].shape
        if len(x) < 2 or not prod(x) or cont != x[:2]:
            raise NetError(f"it takes inputs of shapes (T, N, ...) and (T, N), not {x} and {cont}")
        if not self.has_static:
            return [prod(x[2:])]
        if (static := bottom[2].shape)[:1] != x[1:2] or not prod(static):
            raise NetError(f"its static input must have shape ({x[1]}, ...), not {static}")
        return [prod(x[2:]), prod(static[1:])]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        expected = [w.shape[1] for w in (self.wx, self.ws) if w is not None]
        if (found := self._fan_ins(bottom)) != expected:
            raise NetError(f"its inputs have {found} features; the weights take {expected}")
        steps, streams = bottom[1].shape
        shape = (1, streams, self.size)
        for start, end in zip(self._starts(bottom), top[1:], strict=True):
            if start.shape != shape:
                raise NetError(f"its starting state must have shape {shape}, not {start.shape}")
            end.reshape(*shape)
        top[0].reshape(steps, streams, self.size)
        self.reshape_buffers(steps, streams)

    def reshape_buffers(self, steps: int, streams: int) -> None:
        self.fed_back.reshape(steps, streams, self.size)
        self.z.reshape(steps, streams, self.num_gates * self.size)
        self.states.reshape(self.num_states, steps + 1, streams, self.size)
        self.state.reshape(streams, self.num_states, self.size)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        z, cont = self.z.values.write(), self.continuations(bottom)
        self.project(bottom[0].values.read(), self.wx, z)
        rows = z.reshape(-1, self.bias.count)
        self.ops.channel_affine(rows, rows, shift=self.bias.values.read())
        if self.ws is not None:
            shared = self.xp.empty_like(z[0])
            self.project(bottom[2].values.read(), self.ws, shared)
            self.ops.plain(iadd, z, shared)

        states, carried = self.states.values.write(), self.state.values.update().swapaxes(0, 1)
        for i, start in enumerate(self._starts(bottom)):
            self.ops.copy(start.values.read()[0], carried[i])
        self.ops.copy(carried, states[:, 0])
        fed_back, times_wh = (
            self.fed_back.values.write(),
            self.ops.multiplier(self.wh.values.read().T),
        )
        for t in range(len(z)):
            self.ops.scale_rows(states[0, t], cont[t], fed_back[t])
            times_wh(fed_back[t], z[t], True)
            self.step(z[t], cont[t], states[:, t], states[:, t + 1])
        self.ops.copy(states[:, -1], carried)

        self.emit(states[0, 1:], top[0])
        for i, end in enumerate(top[1:]):
            self.ops.copy(carried[i], end.values.write()[0])

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        z, dz, cont = self.z.values.read(), self.z.grads.write(), self.continuations(bottom)
        states, times_wh = self.states.values.read(), self.ops.multiplier(self.wh.values.read())
        dh = self.emit_grad(states[0, 1:], top[0])
        self.ops.clear(dstate := self.xp.empty((self.num_states, *dh.shape[1:]), dh.dtype))
        self.ops.copy(dh[-1], dstate[0])
        for t in reversed(range(len(z))):
            self.step_grad(z[t], cont[t], states[:, t], states[:, t + 1], dstate, dz[t])
            if t:
                times_wh(dz[t], dstate[0], False)
                self.ops.scale_rows(dstate[0], cont[t], dstate[0], plus=dh[t - 1])

        self.project_grad(self.fed_back.values.read(), self.wh, dz, None)
        self.add_channel_sums(self.bias, dz.reshape(-1, self.bias.count))
        inputs = [(0, self.wx, dz)]
        if self.ws is not None:
            inputs.append((2, self.ws, self.ops.plain(dz.sum, 0)))
        for i, weight, dy in inputs:
            dx = bottom[i].grads.write() if propagate_down[i] else None
            self.project_grad(bottom[i].values.read(), weight, dy, dx)
        for start in self._starts(bottom):
            self.ops.clear(start.grads.write())

    def project(self, x: Array, weight: Blob, y: Array) -> None:
        """y = x Wᵀ, for all steps and streams in one product."""
        fan_out, fan_in = weight.shape
        self.ops.gemm(x.reshape(-1, fan_in), weight.values.read().T, out=y.reshape(-1, fan_out))

    def project_grad(self, x: Array, weight: Blob, dy: Array, dx: Array | None) -> None:
        fan_out, fan_in = weight.shape
        dy = dy.reshape(-1, fan_out)
        if weight.needs_grad:
            self.ops.gemm(dy.T, x.reshape(-1, fan_in), out=weight.grads.update(), add=True)
        if dx is not None:
            self.ops.gemm(dy, weight.values.read(), out=dx.reshape(-1, fan_in))

    def weight_uses(self, param: Blob, bottom: Blobs, top: Blobs) -> int:
        steps, streams, _ = self.z.shape
        return streams * (1 if self.ws and param.values is self.ws.values else steps)

    def mark(self) -> None:
        """There is nothing to undo: a pass changes only `state`, which the solver puts back."""

    def _starts(self, bottom: Blobs) -> Blobs:
        return bottom[2 + self.has_static :]

    def save_progress(self) -> pb.LayerProgress:
        progress = pb.LayerProgress()
        encode_array(progress.state.add(), self.state.values.read_on_host())
        return progress

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        saved = [decode_array(blob, str(self)).values for blob in progress.state]
        if [state.shape[1:] for state in saved] != [self.state.shape[1:]]:
            raise FileError(f"its saved state does not fit {self}")
        kept = saved[0][: self.state.shape[0]]  # The batch size may have been changed since.
        carried = self.state.values.write_on_host()
        carried[: len(kept)], carried[len(kept) :] = kept, 0


@register("RNN")
class RNN(Recurrent):
    """h = tanh z, and the output is tanh(Wo·h + bo). Its blobs are Wx, b, [Ws], Wh, Wo and bo."""

    backward_reads_top = True

    def output_params(self) -> ParamPlan:
        p = self.spec.recurrent_param
        return [((self.size, self.size), p.weight_filler), ((self.size,), p.bias_filler)]

    def step(self, z: Array, cont: Array, before: Array, after: Array) -> None:
        self.xp.tanh(z, out=after[0])

    def step_grad(
        self, z: Array, cont: Array, before: Array, after: Array, dstate: Array, dz: Array
    ) -> None:
        dz[...] = dstate[0] * (1 - after[0] ** 2)

    def emit(self, h: Array, top: Blob) -> None:
        (weight, bias), y = self.slots[-2:], top.values.write()
        self.project(h, weight, y)
        y += bias.values.read()
        self.xp.tanh(y, out=y)

    def emit_grad(self, h: Array, top: Blob) -> Array:
        (weight, bias), dh = self.slots[-2:], self.fed_back.grads.write()
        dy = top.grads.read() * (1 - top.values.read() ** 2)
        self.project_grad(h, weight, dy, dh)
        self.add_channel_sums(bias, dy.reshape(-1, self.size))
        return dh
