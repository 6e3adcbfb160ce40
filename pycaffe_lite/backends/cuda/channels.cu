// Sums and scalings of (outer, channels, inner), along the middle axis.

// sums is (channels, lanes). `times` may be null.
KERNEL partial_sums(Index count, const float* x, const float* times, float* sums, Index outer,
                    Index channels, Index inner, Index lanes) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = i, lane = pop(channel, lanes);
  double sum = 0;
  for_each_term(channel, lane, outer, channels, inner, lanes,
                [&](Index at) { sum += times ? x[at] * times[at] : x[at]; });
  sums[i] = sum;
}

// y may be x. `scale` and `shift` may be null.
KERNEL channel_affine(Index count, const float* x, float* y, const float* scale,
                      const float* shift, bool add, Index channels, Index inner) {
  Index i = thread_index();
  if (i >= count) return;
  Index channel = quotient(i, inner) % channels;
  float value = x[i];
  if (scale) value *= scale[channel];
  if (shift) value += shift[channel];
  y[i] = add ? y[i] + value : value;
}
