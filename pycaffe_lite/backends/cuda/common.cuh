// What every kernel file starts from. launching.py puts it in front of them.
//
// A kernel's first parameter is its number of threads. Each thread writes only elements of its
// own, and none waits for another. So results do not depend on scheduling, and the tests can run
// the threads one after another on a CPU.

#define KERNEL extern "C" __global__ void

typedef long long Index;
typedef unsigned long long Word;

__device__ inline Index thread_index() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

// Division is slow, and most strides, dilations and depths are 1.
template <typename T>
__device__ T quotient(T a, Index b) {
  return b == 1 ? a : a / (T)b;
}

// Removes the fastest coordinate from a flat index, and returns it.
template <typename T>
__device__ T pop(T& flat, Index size) {
  T rest = quotient(flat, size), coordinate = flat - rest * (T)size;
  flat = rest;
  return coordinate;
}

__device__ inline Index smaller(Index a, Index b) { return a < b ? a : b; }

// A sliding window on one axis. A tap is a place in the kernel. Windows count in 32 bits, for
// which a GPU needs far fewer instructions.
struct Axis {
  int size, out_size, kernel, stride, pad, dilation;

  __device__ int input(int out, int tap) const { return out * stride - pad + tap * dilation; }
  __device__ bool holds(int in) const { return 0 <= in && in < size; }
};

// The windows of an axis that have a tap on one input.
struct Covering {
  int at, first, last, stride, dilation;

  __device__ Covering(const Axis& axis, int in)
      : at(in + axis.pad), stride(axis.stride), dilation(axis.dilation) {
    int extent = dilation * (axis.kernel - 1) + 1, nearest = quotient(at, stride);
    first = at < extent ? 0 : quotient(at - extent, stride) + 1;
    last = nearest < axis.out_size ? nearest : axis.out_size - 1;
  }

  // Calls visit(tap, out).
  template <typename Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll 1
    for (int out = first; out <= last; ++out) {
      int tap = at - out * stride;
      if (pop(tap, dilation) == 0) visit(tap, out);
    }
  }
};

// A window on three axes, of which the first ones may have size 1. Positions and taps are flat.
struct Window {
  Axis z, y, x;

  __device__ int size() const { return z.size * y.size * x.size; }
  __device__ int out_size() const { return z.out_size * y.out_size * x.out_size; }
  __device__ int taps() const { return z.kernel * y.kernel * x.kernel; }

  // The position of those input coordinates, or -1 outside the input.
  __device__ int position(int iz, int iy, int ix) const {
    return z.holds(iz) && y.holds(iy) && x.holds(ix) ? (iz * y.size + iy) * x.size + ix : -1;
  }

  // The position under one tap of the window at `out`.
  __device__ int input(int out, int tap) const {
    int ox = pop(out, x.out_size), oy = pop(out, y.out_size), oz = out;
    int tx = pop(tap, x.kernel), ty = pop(tap, y.kernel), tz = tap;
    return position(z.input(oz, tz), y.input(oy, ty), x.input(ox, tx));
  }

  // Calls visit(tap, position) for each tap of the window at `out`, in row order.
  template <typename Visit>
  __device__ void for_each_input(int out, Visit visit) const {
    int ox = pop(out, x.out_size), oy = pop(out, y.out_size), oz = out, tap = 0;
    for (int tz = 0; tz < z.kernel; ++tz)
      for (int ty = 0; ty < y.kernel; ++ty)
        for (int tx = 0; tx < x.kernel; ++tx)
          visit(tap++, position(z.input(oz, tz), y.input(oy, ty), x.input(ox, tx)));
  }

  // Calls visit(tap, out) for each window that has a tap on `in`. Gradients gather this way.
  template <typename Visit>
  __device__ void for_each_output(int in, Visit visit) const {
    int ix = pop(in, x.size), iy = pop(in, y.size), iz = in;
    Covering along_z(z, iz), along_y(y, iy), along_x(x, ix);
    along_z.for_each([&](int tz, int oz) {
      along_y.for_each([&](int ty, int oy) {
        along_x.for_each([&](int tx, int ox) {
          visit((tz * y.kernel + ty) * x.kernel + tx, (oz * y.out_size + oy) * x.out_size + ox);
        });
      });
    });
  }
};
