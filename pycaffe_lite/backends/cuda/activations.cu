// ReLU, weighted sums, and Dropout's mask.

// Adding 0 turns -0 into 0.
__device__ inline float rectified(float x, float slope) { return x > 0 ? x : slope * x + 0.f; }

__device__ inline Four rectified_grad(Four x, Four dy, float slope) {
  FOR_FOUR(k) dy[k] = x[k] > 0 ? dy[k] : slope * dy[k];
  return dy;
}

// The i-th quad of a flat array.
__device__ inline Quad flat_quad(Index i, Index size) {
  return {4 * i, smaller(4, size - 4 * i), 0};
}

// y may be x.
KERNEL relu(Index count, const float* x, float* y, float slope, Index size) {
  Index i = thread_index();
  if (i >= count) return;
  Quad quad = flat_quad(i, size);
  Four four = load(x, quad);
  FOR_FOUR(k) four[k] = rectified(four[k], slope);
  store(y, quad, four);
}

KERNEL relu_grad(Index count, const float* x, const float* dy, float* dx, float slope, Index size) {
  Index i = thread_index();
  if (i >= count) return;
  Quad quad = flat_quad(i, size);
  store(dx, quad, rectified_grad(load(x, quad), load(dy, quad), slope));
}

// y may be a. b may be null.
KERNEL weighted_sum(Index count, const float* a, float a_weight, const float* b, float b_weight,
                    float* y, Index size) {
  Index i = thread_index();
  if (i >= count) return;
  Quad quad = flat_quad(i, size);
  Four sum = load(a, quad), other = b ? load(b, quad) : Four{};
  FOR_FOUR(k) sum[k] *= a_weight;
  if (b) FOR_FOUR(k) sum[k] += b_weight * other[k];
  store(y, quad, sum);
}

// Philox4x64-10, of Salmon, Moraes, Dror and Shaw: turns a counter into four random words.
__device__ inline void philox(Word (&c)[4], Word key0, Word key1) {
  const Word m0 = 0xD2E7470EE14C6C93, m1 = 0xCA5A826395121157;
  for (int round = 0; round < 10; ++round) {
    Word high0 = __umul64hi(m0, c[0]), low0 = m0 * c[0];
    Word high1 = __umul64hi(m1, c[2]), low1 = m1 * c[2];
    c[0] = high1 ^ c[1] ^ key0, c[1] = low1;
    c[2] = high0 ^ c[3] ^ key1, c[3] = low0;
    key0 += 0x9E3779B97F4A7C15, key1 += 0xBB67AE8584CAA73B;
  }
}

// A thread sets eight factors: `scale` where a draw of 32 bits is below `limit`, and else 0.
// It counts from 1, as NumPy's Philox does.
KERNEL draw_dropout(Index count, Word key0, Word key1, Index limit, float scale, float* factors,
                    Index size) {
  Index i = thread_index();
  if (i >= count) return;
  Word words[4] = {(Word)i + 1, 0, 0, 0};
  philox(words, key0, key1);
  for (int k = 0; k < 8; ++k) {
    unsigned draw = words[k / 2] >> (k % 2 * 32);
    if (8 * i + k < size) factors[8 * i + k] = draw < limit ? scale : 0;
  }
}
