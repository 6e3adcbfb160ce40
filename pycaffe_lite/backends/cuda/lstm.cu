// One step of an LSTM. A thread owns one cell of one stream, and its four gates in z (N, 4, size).

__device__ inline float logistic(float x) { return 1 / (1 + expf(-x)); }

KERNEL lstm_cell(Index count, float* z, const float* cont, const float* c_before, float* c,
                 float* h, Index size) {
  Index at = thread_index();
  if (at >= count) return;
  Index stream = at, cell = pop(stream, size);
  z += 4 * size * stream + cell;
  float i = logistic(z[0]), f = logistic(z[size]), o = logistic(z[2 * size]);
  float g = tanhf(z[3 * size]), state = cont[stream] * f * c_before[at] + i * g;
  z[0] = i, z[size] = f, z[2 * size] = o, z[3 * size] = g;
  c[at] = state, h[at] = o * tanhf(state);
}

KERNEL lstm_cell_grad(Index count, const float* gates, const float* cont, const float* c_before,
                      const float* c, float* dc, const float* dh, float* dz, Index size) {
  Index at = thread_index();
  if (at >= count) return;
  Index stream = at, cell = pop(stream, size);
  gates += 4 * size * stream + cell, dz += 4 * size * stream + cell;
  float i = gates[0], f = gates[size], o = gates[2 * size], g = gates[3 * size];
  float tanh_c = tanhf(c[at]), whole = dc[at] + dh[at] * o * (1 - tanh_c * tanh_c);
  float carried = dc[at] = whole * cont[stream] * f;
  dz[0] = whole * g * i * (1 - i);
  dz[size] = carried * c_before[at] * (1 - f);
  dz[2 * size] = dh[at] * tanh_c * o * (1 - o);
  dz[3 * size] = whole * i * (1 - g * g);
}
