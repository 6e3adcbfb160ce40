"""The LSTM that came before Caffe's own: junhyukoh/caffe-lstm."""

from math import prod

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, NetError, Shape, register
from pycaffe_lite.layer_types.lstm import LSTM


@register("Lstm", is_usual=True)
class Lstm(LSTM):
    """The cell of LSTM, with the blobs Wx, Wh and b. It turns rows (T · N, ...) into (T · N, H).

    N is `batch_size`. An optional second bottom is 0 where a sequence starts; without it, each pass
    starts afresh. `clipping_threshold` bounds the gradients of the gates' inputs.
    """

    num_bottoms, num_tops = ONE_OR_TWO, range(1, 2)
    differentiable_bottoms = (0,)
    settings_field = "lstm_param"

    def has_stream_axis(self, shape: Shape) -> bool:
        """Whether the input is (T, N, ...), as in later forks. Unless told, three axes show it."""
        is_told = self.spec.fork or self.spec.lstm_param.HasField("batch_size")
        return len(shape) == 3 and not is_told

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.lstm_param
        if not (p.num_output and p.batch_size):
            raise NetError("lstm_param needs a num_output and a batch_size above 0")
        self.size, self.has_static, self.ws = p.num_output, False, None
        self.leading = 2 if self.has_stream_axis(bottom[0].shape) else 1
        """The number of axes before the features."""
        width = self.num_gates * self.size
        self.wx = self.add_param((width, prod(bottom[0].shape[self.leading :])), p.weight_filler)
        self.wh = self.add_param((width, self.size), p.weight_filler)
        self.bias = self.add_param((width,), p.bias_filler)
        self.add_buffers()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, fan_in = bottom[0].shape, self.wx.shape[1]
        if len(shape) < self.leading or not prod(shape):
            raise NetError(f"input {shape} holds no sequence")
        if (found := prod(shape[self.leading :])) != fan_in:
            raise NetError(f"input {shape} has {found} features; the weights take {fan_in}")
        rows = prod(shape[: self.leading])
        self.streams = shape[1] if self.leading == 2 else self.spec.lstm_param.batch_size
        if rows % self.streams:
            raise NetError(f"batch_size {self.streams} must divide the rows of input {shape}")
        if len(bottom) > 1 and bottom[1].count != rows:
            raise NetError(f"input {shape} needs {rows} markers, not shape {bottom[1].shape}")
        top[0].reshape(*shape[: self.leading], self.size)
        self.reshape_buffers(rows // self.streams, self.streams)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if len(bottom) == 1:
            self.state.values.write().fill(0)
        super().forward(bottom, top)

    def continuations(self, bottom: Blobs) -> Array:
        shape = (*self.z.shape[:2], 1)
        if len(bottom) == 1:
            return self.xp.ones(shape, self.ops.dtype)
        return (bottom[1].values.read(*shape) != 0).astype(self.ops.dtype)

    def step_grad(
        self, z: Array, cont: Array, before: Array, after: Array, dstate: Array, dz: Array
    ) -> None:
        super().step_grad(z, cont, before, after, dstate, dz)
        if (bound := self.spec.lstm_param.clipping_threshold) > 0:
            self.xp.clip(dz, -bound, bound, out=dz)
