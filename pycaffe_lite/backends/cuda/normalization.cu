// Batch normalization of (outer, channels, inner), with the scaling and the ReLU that follow it.
//
// `y` and `scale` are null without those two. Any of the large arrays may be one and the same.

// sums is (2, channels, lanes): shares of the mean of x, and then of the mean of its square. In
// double precision, the variance survives the subtraction that gives it.
KERNEL partial_moments(Index count, const float* x, double* sums, Index outer, Index channels,
                       Index inner, Index lanes) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = i, lane = pop(channel, lanes);
  double plain = 0, squares = 0, per_sample = 1.0 / (outer * inner);
  for_each_quad(channel, lane, outer, channels, inner, lanes, [&](Quad quad) {
    Four four = load(x, quad);
    FOR_FOUR(k) plain += four[k], squares += (double)four[k] * four[k];
  });
  sums[i] = plain * per_sample, sums[count + i] = squares * per_sample;
}

// means is (2, channels): the totals of the sums above.
KERNEL finish_moments(Index count, const double* means, float* mean, float* variance) {
  Index i = thread_index();
  if (i >= count) return;
  double spread = means[count + i] - means[i] * means[i];
  mean[i] = means[i], variance[i] = spread < 0 ? 0 : spread;
}

// `shift` may be null too.
KERNEL normalize(Index count, const float* x, float* normalized, const float* mean,
                 const float* inverse_std, float* y, const float* scale, const float* shift,
                 float slope, Index channels, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Quad quad = quad_at(i, inner);
  Index channel = quad.plane % channels;
  Four four = load(x, quad);
  FOR_FOUR(k) four[k] = (four[k] - mean[channel]) * inverse_std[channel];
  if (normalized != y) store(normalized, quad, four);
  if (!y) return;
  FOR_FOUR(k) four[k] = rectified(four[k] * scale[channel] + (shift ? shift[channel] : 0), slope);
  store(y, quad, four);
}

// The gradient at the ReLU's input.
__device__ inline Four passed(const float* dy, const float* y, float slope, Quad quad) {
  return slope == 1 ? load(dy, quad) : rectified_grad(load(y, quad), load(dy, quad), slope);
}

// sums is (2, channels, lanes): shares of a scale's gradient, and then of a shift's.
KERNEL partial_scale_grads(Index count, const float* dy, const float* normalized, const float* y,
                          float slope, double* sums, Index outer, Index channels, Index inner,
                          Index lanes) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = i, lane = pop(channel, lanes);
  double along_normalized = 0, plain = 0;
  for_each_quad(channel, lane, outer, channels, inner, lanes, [&](Quad quad) {
    Four u = load(normalized, quad), g = passed(dy, y, slope, quad);
    FOR_FOUR(k) along_normalized += g[k] * u[k], plain += g[k];
  });
  sums[i] = along_normalized, sums[count + i] = plain;
}

// sums is (2, channels), or null if the statistics are frozen.
KERNEL normalize_grad(Index count, float* dy, float* dx, const float* normalized,
                      const float* inverse_std, const float* y, const float* scale, float slope,
                      const float* sums, float per_sample, Index channels, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Quad quad = quad_at(i, inner);
  Index channel = quad.plane % channels;
  float factor = scale ? scale[channel] : 1;
  Four u = load(normalized, quad), g = passed(dy, y, slope, quad), result = g;
  if (sums) FOR_FOUR(k) result[k] -= (sums[channel] * u[k] + sums[channels + channel]) * per_sample;
  FOR_FOUR(k) result[k] *= factor * inverse_std[channel], g[k] *= factor;
  if (scale && dy != dx) store(dy, quad, g);
  store(dx, quad, result);
}
