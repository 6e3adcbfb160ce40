// Convolution's data movement, and depthwise convolution.
//
// Columns are (channels, taps, images, out): the windows of all the images side by side, so that
// one large product serves them all.

// A thread copies one window of one channel.
KERNEL im2col(Index count, const float* x, float* columns, Index images, Index channels,
              Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index width = images * window.out_size();
  Index channel = i, column = pop(channel, width);
  Index image = column, out = pop(image, window.out_size());
  x += (image * channels + channel) * window.size();
  columns += channel * window.taps() * width + column;
  window.for_each_input(out, [&](Index tap, Index in) {
    columns[tap * width] = in < 0 ? 0 : x[in];
  });
}

// A thread adds up the copies of one input.
KERNEL col2im(Index count, const float* columns, float* x, Index images, Index channels,
              Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index width = images * window.out_size();
  Index image = i, in = pop(image, window.size()), channel = pop(image, channels);
  columns += channel * window.taps() * width + image * window.out_size();
  float sum = 0;
  window.for_each_output(in, [&](Index tap, Index out) { sum += columns[tap * width + out]; });
  x[i] = sum;
}

// From (rows, columns, inner) to (columns, rows, inner). `bias` is null, or one for each row.
KERNEL swap_axes(Index count, const float* source, const float* bias, float* target, Index rows,
                 Index columns, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Index column = i, position = pop(column, inner), row = pop(column, rows);
  float value = source[(row * columns + column) * inner + position];
  target[i] = bias ? value + bias[row] : value;
}

// In the depthwise kernels, each input channel has `copies` filters of its own.

// A thread computes one output. `bias` may be null.
KERNEL depthwise(Index count, const float* x, const float* w, const float* bias, float* y,
                 Index filters, Index copies, Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index plane = i, out = pop(plane, window.out_size()), filter = plane % filters;
  x += quotient(plane, copies) * window.size();
  w += filter * window.taps();
  float sum = 0;
  window.for_each_input(out, [&](Index tap, Index in) { sum += in < 0 ? 0 : w[tap] * x[in]; });
  y[i] = bias ? sum + bias[filter] : sum;
}

// A thread computes one input's gradient.
KERNEL depthwise_input_grad(Index count, const float* dy, const float* w, float* dx, Index filters,
                            Index copies, Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index plane = i, in = pop(plane, window.size());
  dy += plane * copies * window.out_size();
  w += plane * copies % filters * window.taps();
  float sum = 0;
  for (Index copy = 0; copy < copies; ++copy, dy += window.out_size(), w += window.taps())
    window.for_each_output(in, [&](Index tap, Index out) { sum += w[tap] * dy[out]; });
  dx[i] = sum;
}

// sums is (filters, taps, lanes). A lane adds every lanes-th term of one weight's gradient.
KERNEL depthwise_weight_grad(Index count, const float* x, const float* dy, float* sums,
                             Index images, Index filters, Index copies, Index lanes,
                             Window window) {
  Index i = thread_index();
  if (i >= count) return;
  Index filter = i, lane = pop(filter, lanes), tap = pop(filter, window.taps());
  float sum = 0;
  for (Index term = lane; term < images * window.out_size(); term += lanes) {
    Index image = term, out = pop(image, window.out_size()), plane = image * filters + filter;
    if (Index in = window.input(out, tap); in >= 0)
      sum += dy[plane * window.out_size() + out] * x[quotient(plane, copies) * window.size() + in];
  }
  sums[i] = sum;
}
