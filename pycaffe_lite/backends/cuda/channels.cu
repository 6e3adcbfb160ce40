// Sums and scalings of (outer, channels, inner), along the middle axis.

// sums is (channels, lanes). `times` may be null.
KERNEL partial_sums(Index count, const float* x, const float* times, double* sums, Index outer,
                    Index channels, Index inner, Index lanes) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = i, lane = pop(channel, lanes);
  double sum = 0;
  for_each_quad(channel, lane, outer, channels, inner, lanes, [&](Quad quad) {
    Four terms = load(x, quad), factors = times ? load(times, quad) : Four{1, 1, 1, 1};
    FOR_FOUR(k) sum += terms[k] * factors[k];
  });
  sums[i] = sum;
}

// y may be x. `scale` and `shift` may be null.
KERNEL channel_affine(Index count, const float* x, float* y, const float* scale,
                      const float* shift, bool add, Index channels, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Quad quad = quad_at(i, inner);
  Index channel = quad.plane % channels;
  Four four = load(x, quad);
  if (scale) FOR_FOUR(k) four[k] *= scale[channel];
  if (shift) FOR_FOUR(k) four[k] += shift[channel];
  if (add) {
    Four old = load(y, quad);
    FOR_FOUR(k) four[k] += old[k];
  }
  store(y, quad, four);
}
