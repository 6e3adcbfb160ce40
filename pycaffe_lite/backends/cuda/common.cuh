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
__device__ inline Index quotient(Index a, Index b) { return b == 1 ? a : a / b; }

// Removes the fastest coordinate from a flat index, and returns it.
__device__ inline Index pop(Index& flat, Index size) {
  Index rest = quotient(flat, size), coordinate = flat - rest * size;
  flat = rest;
  return coordinate;
}

__device__ inline Index smaller(Index a, Index b) { return a < b ? a : b; }

// A sliding window on one axis. A tap is a place in the kernel.
struct Axis {
  Index size, out_size, kernel, stride, pad, dilation;

  __device__ Index input(Index out, Index tap) const { return out * stride - pad + tap * dilation; }
  __device__ bool holds(Index in) const { return 0 <= in && in < size; }

  // Calls visit(tap, out) for each window that has a tap on `in`.
  template <typename Visit>
  __device__ void for_each_output(Index in, Visit visit) const {
    Index at = in + pad, extent = dilation * (kernel - 1) + 1;
    Index first = at < extent ? 0 : quotient(at - extent, stride) + 1;
    Index end = smaller(out_size, quotient(at, stride) + 1);
    for (Index out = first; out < end; ++out) {
      Index tap = at - out * stride;
      if (pop(tap, dilation) == 0) visit(tap, out);
    }
  }
};

// A window on three axes, of which the first ones may have size 1. Positions and taps are flat.
struct Window {
  Axis z, y, x;

  __device__ Index size() const { return z.size * y.size * x.size; }
  __device__ Index out_size() const { return z.out_size * y.out_size * x.out_size; }
  __device__ Index taps() const { return z.kernel * y.kernel * x.kernel; }

  // The position of those input coordinates, or -1 outside the input.
  __device__ Index position(Index iz, Index iy, Index ix) const {
    return z.holds(iz) && y.holds(iy) && x.holds(ix) ? (iz * y.size + iy) * x.size + ix : -1;
  }

  // The position under one tap of the window at `out`.
  __device__ Index input(Index out, Index tap) const {
    Index ox = pop(out, x.out_size), oy = pop(out, y.out_size), oz = out;
    Index tx = pop(tap, x.kernel), ty = pop(tap, y.kernel), tz = tap;
    return position(z.input(oz, tz), y.input(oy, ty), x.input(ox, tx));
  }

  // Calls visit(tap, position) for each tap of the window at `out`, in row order.
  template <typename Visit>
  __device__ void for_each_input(Index out, Visit visit) const {
    Index ox = pop(out, x.out_size), oy = pop(out, y.out_size), oz = out, tap = 0;
    for (Index tz = 0; tz < z.kernel; ++tz)
      for (Index ty = 0; ty < y.kernel; ++ty)
        for (Index tx = 0; tx < x.kernel; ++tx)
          visit(tap++, position(z.input(oz, tz), y.input(oy, ty), x.input(ox, tx)));
  }

  // Calls visit(tap, out) for each window that has a tap on `in`. Gradients gather this way.
  template <typename Visit>
  __device__ void for_each_output(Index in, Visit visit) const {
    Index ix = pop(in, x.size), iy = pop(in, y.size), iz = in;
    z.for_each_output(iz, [&](Index tz, Index oz) {
      y.for_each_output(iy, [&](Index ty, Index oy) {
        x.for_each_output(ix, [&](Index tx, Index ox) {
          visit((tz * y.kernel + ty) * x.kernel + tx, (oz * y.out_size + oy) * x.out_size + ox);
        });
      });
    });
  }
};
