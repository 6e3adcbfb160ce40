// Pooling of (planes, height, width). A thread computes one output, or one input's gradient.

// The first maximum wins. A window of only NaN and -infinity gives the lowest float, at -1.
KERNEL max_pool(Index count, const float* x, float* y, int* argmax, Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index plane = i, out = pop(plane, window.out_size()), winner = -1;
  x += plane * window.size();
  float best = -0x1.fffffep127f;
  window.for_each_input(out, [&](Index, Index in) {
    if (in >= 0 && x[in] > best) best = x[in], winner = in;
  });
  y[i] = best, argmax[i] = winner;
}

KERNEL max_pool_grad(Index count, const float* dy, const int* argmax, float* dx, Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index plane = i, in = pop(plane, window.size()), first = plane * window.out_size();
  float sum = 0;
  window.for_each_output(in, [&](Index, Index out) {
    if (argmax[first + out] == in) sum += dy[first + out];
  });
  dx[i] = sum;
}

// Caffe's divisor counts padding, but not what a window overhangs beyond it.
__device__ inline Index counted(const Axis& axis, Index out) {
  return smaller(axis.kernel, axis.size + 2 * axis.pad - out * axis.stride);
}

__device__ inline float area(const Window& window, Index out) {
  Index row = out, column = pop(row, window.x.out_size);
  return counted(window.y, row) * counted(window.x, column);
}

KERNEL average_pool(Index count, const float* x, float* y, Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index plane = i, out = pop(plane, window.out_size());
  x += plane * window.size();
  float sum = 0;
  window.for_each_input(out, [&](Index, Index in) { sum += in < 0 ? 0 : x[in]; });
  y[i] = sum / area(window, out);
}

KERNEL average_pool_grad(Index count, const float* dy, float* dx, Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index plane = i, in = pop(plane, window.size());
  dy += plane * window.out_size();
  float sum = 0;
  window.for_each_output(in, [&](Index, Index out) { sum += dy[out] / area(window, out); });
  dx[i] = sum;
}
