// Kernels that only stream through memory take four elements a thread. With one, too few bytes are
// on their way at a time to fill a GPU's memory bus.

// Up to four neighbours in one row of an array. `plane` counts the rows.
struct Quad {
  Index at, length, plane;
};

__device__ inline Index quads_in(Index row_length) { return (row_length + 3) / 4; }

// The i-th of an array whose rows have that length.
__device__ inline Quad quad_at(Index i, Index row_length) {
  Index plane = i, start = 4 * pop(plane, quads_in(row_length));
  return {plane * row_length + start, smaller(4, row_length - start), plane};
}

struct alignas(16) Four {
  float values[4];

  __device__ float& operator[](int k) { return values[k]; }
};

#define FOR_FOUR(k) for (int k = 0; k < 4; ++k)

__device__ inline bool is_whole(const float* start, Quad quad) {
  return quad.length == 4 && (Word)start % sizeof(Four) == 0;
}

// A short quad is filled up with zeros.
__device__ inline Four load(const float* array, Quad quad) {
  array += quad.at;
  if (is_whole(array, quad)) return *(const Four*)array;
  Four four;
  FOR_FOUR(k) four[k] = k < quad.length ? array[k] : 0;
  return four;
}

__device__ inline void store(float* array, Quad quad, Four four) {
  array += quad.at;
  if (is_whole(array, quad)) {
    *(Four*)array = four;
  } else {
    FOR_FOUR(k) if (k < quad.length) array[k] = four[k];
  }
}

// Calls visit(quad) for every lanes-th quad of one channel of (outer, channels, inner). So the
// threads that share a sum, its lanes, read neighbouring elements.
template <typename Visit>
__device__ void for_each_quad(Index channel, Index lane, Index outer, Index channels, Index inner,
                              Index lanes, Visit visit) {
  Index row = quads_in(inner);
  if (row == 0) return;
  Index image = lane, place = pop(image, row), images = lanes, places = pop(images, row);
  while (image < outer) {
    Index plane = image * channels + channel;
    visit(Quad{plane * inner + 4 * place, smaller(4, inner - 4 * place), plane});
    image += images, place += places;
    if (place >= row) place -= row, ++image;
  }
}
