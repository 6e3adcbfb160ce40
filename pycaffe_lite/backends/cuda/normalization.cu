// Batch normalization of (outer, channels, inner), with the scaling and the ReLU that follow it.
//
// `y` and `scale` are null without those two. Any of the large arrays may be one and the same.

// sums is (channels, lanes).
KERNEL partial_deviations(Index count, const float* x, const float* mean, float* sums, Index outer,
                          Index channels, Index inner, Index lanes) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = i, lane = pop(channel, lanes);
  double sum = 0;
  for_each_term(channel, lane, outer, channels, inner, lanes, [&](Index at) {
    float deviation = x[at] - mean[channel];
    sum += deviation * deviation;
  });
  sums[i] = sum;
}

// `shift` may be null too.
KERNEL normalize(Index count, const float* x, float* normalized, const float* mean,
                 const float* inverse_std, float* y, const float* scale, const float* shift,
                 float slope, Index channels, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = quotient(i, inner) % channels;
  float value = normalized[i] = (x[i] - mean[channel]) * inverse_std[channel];
  if (!y) return;
  value *= scale[channel];
  y[i] = rectified(shift ? value + shift[channel] : value, slope);
}

// The gradient at the ReLU's input.
__device__ inline float passed(const float* dy, const float* y, float slope, Index at) {
  return slope == 1 || y[at] > 0 ? dy[at] : slope * dy[at];
}

// sums is (2, channels, lanes): shares of a scale's gradient, and then of a shift's.
KERNEL partial_scale_grads(Index count, const float* dy, const float* normalized, const float* y,
                          float slope, float* sums, Index outer, Index channels, Index inner,
                          Index lanes) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = i, lane = pop(channel, lanes);
  double along = 0, plain = 0;
  for_each_term(channel, lane, outer, channels, inner, lanes, [&](Index at) {
    float g = passed(dy, y, slope, at);
    along += g * normalized[at], plain += g;
  });
  sums[i] = along, sums[count + i] = plain;
}

// sums is (2, channels), or null if the statistics are frozen.
KERNEL normalize_grad(Index count, float* dy, float* dx, const float* normalized,
                      const float* inverse_std, const float* y, const float* scale, float slope,
                      const float* sums, float per_sample, Index channels, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = quotient(i, inner) % channels;
  float factor = scale ? scale[channel] : 1, g = passed(dy, y, slope, i);
  float centred = g;
  if (sums) centred -= (sums[channel] * normalized[i] + sums[channels + channel]) * per_sample;
  if (scale) dy[i] = g * factor;
  dx[i] = centred * factor * inverse_std[channel];
}
