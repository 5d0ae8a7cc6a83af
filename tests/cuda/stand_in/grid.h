// What CUDA gives a kernel, for the CPU. See grid.cpp for how its threads run.

#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)

struct Place { unsigned x; };
extern "C" Place threadIdx, blockIdx;
extern "C" void __syncthreads();
extern "C" unsigned long long swap_in_warp(unsigned long long bits, int distance);

template <typename T> inline T __shfl_xor_sync(unsigned, T value, int distance) {
  union { unsigned long long bits; T value; } both = {0};
  both.value = value;
  both.bits = swap_in_warp(both.bits, distance);
  return both.value;
}

inline int atomicExch(int* place, int value) { int old = *place; *place = value; return old; }
template <typename T> inline void atomicAdd(T* place, T value) { *place += value; }
template <typename T> inline T atomicCAS(T* place, T expected, T value) {
  const T old = *place;
  if (old == expected) *place = value;
  return old;
}

inline float from_float16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
inline unsigned short to_float16(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

#define MATH(name)                                                                             \
  template <typename... T> inline float name(float x, T... y) { return __builtin_##name##f(x, y...); } \
  template <typename... T> inline double name(double x, T... y) { return __builtin_##name(x, y...); }
MATH(fabs) MATH(floor) MATH(rint) MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(sin)
MATH(cos) MATH(atan) MATH(tanh) MATH(erf) MATH(erfc) MATH(pow) MATH(fmod) MATH(copysign) MATH(fma)
