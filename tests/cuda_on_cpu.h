// Lets a C++ compiler build CUDA kernels that have no barriers, to run one thread at a time.

#include <math.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__

static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;

static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

// As the compiler sees it: whether it is a pointer, NumPy's letter for its kind, and its size.
template <typename Parameter>
int* describe_one(int* out) {
  using T = std::remove_const_t<std::remove_pointer_t<Parameter>>;
  *out++ = std::is_pointer_v<Parameter>;
  *out++ = std::is_same_v<T, bool>       ? 'b'
           : std::is_floating_point_v<T> ? 'f'
           : std::is_signed_v<T>         ? 'i'
           : std::is_unsigned_v<T>       ? 'u'
                                         : 'V';
  *out++ = sizeof(T);
  return out;
}

template <typename... Parameters>
int describe(void (*)(Parameters...), int* out) {
  ((out = describe_one<Parameters>(out)), ...);
  return sizeof...(Parameters);
}

template <typename... Parameters, size_t... i>
void call(void (*kernel)(Parameters...), void** args, std::index_sequence<i...>) {
  kernel(*static_cast<Parameters*>(args[i])...);
}

// `args` points at each argument's bytes, as for cuLaunchKernel.
template <typename... Parameters>
void launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, bool backwards,
            void** args) {
  blockDim.x = threads;
  for (unsigned block = 0; block < blocks; ++block)
    for (unsigned thread = 0; thread < threads; ++thread) {
      blockIdx.x = backwards ? blocks - 1 - block : block;
      threadIdx.x = backwards ? threads - 1 - thread : thread;
      call(kernel, args, std::index_sequence_for<Parameters...>());
    }
}

#define EXPORT(kernel)                                                                         \
  extern "C" int describe_##kernel(int* out) { return describe(kernel, out); }                 \
  extern "C" void launch_##kernel(unsigned blocks, unsigned threads, bool back, void** args) { \
    launch(kernel, blocks, threads, back, args);                                               \
  }
