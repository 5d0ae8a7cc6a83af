// What generated kernels call. It includes nothing, as headers would triple the time to compile.

typedef signed char int8;
typedef unsigned char uint8;
typedef short int16;
typedef unsigned short uint16;
typedef int int32;
typedef unsigned uint32;
typedef long long int64;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;
// 16-bit floats are only ever moved or converted.
typedef uint16 float16;
typedef uint16 bfloat16;

#define INLINE __device__ __forceinline__

template <typename T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  T at[N];
};

template <typename To, typename From>
INLINE To bit_cast(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

#ifdef __CUDACC__
INLINE float from_float16(float16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
INLINE float16 to_float16(float x) {
  float16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
#endif

INLINE float from_bfloat16(bfloat16 x) { return bit_cast<float>((uint32)x << 16); }
INLINE bfloat16 to_bfloat16(float x) {
  const uint32 bits = bit_cast<uint32>(x);
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Rounding to odd on the way to 16 bits gives what rounding once would.
INLINE float rounded_to_odd(double x) {
  const float near = (float)x;
  if (near == x || x != x) return near;
  return bit_cast<float>((bit_cast<uint32>(near) - (fabs((double)near) > fabs(x))) | 1);
}

// A NaN wins, and so does the first of two equal values.
template <typename T> INLINE T maximum(T a, T b) { return a < b || b != b ? b : a; }
template <typename T> INLINE T minimum(T a, T b) { return b < a || b != b ? b : a; }

// Python's quotient and remainder, with NumPy's answers where Python has none.
template <typename T> struct Division { T quotient, remainder; };

template <typename T>
INLINE Division<T> divide_integers(T a, T b) {
  if (b == 0) return {0, 0};
  if ((T)-1 < 0 && b == (T)-1) return {(T)(0 - (uint64)a), 0};
  const T quotient = a / b, remainder = a % b;
  if (remainder != 0 && (remainder > 0) != (b > 0)) return {(T)(quotient - 1), (T)(remainder + b)};
  return {quotient, remainder};
}

template <typename T>
INLINE Division<T> divide_floats(T a, T b) {
  T remainder = fmod(a, b), quotient = (a - remainder) / b;
  if ((remainder < 0 && b > 0) || (remainder > 0 && b < 0)) remainder += b, quotient -= 1;
  return {b == 0 ? a / b : copysign(rint(quotient), a / b), copysign(remainder, b)};
}

// The first check to fail leaves its number and its value where the host can read them.
template <typename T>
INLINE T checked(T value, bool ok, int number, int* failed, int64* report) {
  if (!ok && !*(volatile int*)failed && !atomicExch(failed, 1)) {
    report[0] = number;
    *(T*)(report + 1) = value;
  }
  return value;
}

// Merges a value into memory that other threads merge into. Bits is as wide as T, and Word is the
// aligned unit around it that can be swapped at once.
template <typename Bits, typename Word, typename T, typename Merge>
INLINE void merge_atomically(T* place, T value, Merge merge) {
  const int offset = (uint64)place % sizeof(Word);
  Word* const word = (Word*)((char*)place - offset);
  for (Word seen = *(volatile Word*)word;;) {
    const Bits old = seen >> 8 * offset;
    const Bits changed = old ^ bit_cast<Bits>(merge(bit_cast<T>(old), value));
    if (!changed) return;
    const Word found = atomicCAS(word, seen, seen ^ (Word)changed << 8 * offset);
    if (found == seen) return;
    seen = found;
  }
}

// Merges the values of LANES threads that lie GAP apart into the first one's, in a fixed order.
template <int LANES, int GAP, typename T, int N, typename Merge>
INLINE void merge_lanes(Pack<T, N>& total, void* scratch, Merge merge) {
#pragma unroll
  for (int distance = GAP; distance < LANES * GAP && distance < 32; distance *= 2)
#pragma unroll
    for (int i = 0; i < N; ++i)
      total.at[i] = merge(total.at[i], (T)__shfl_xor_sync(~0u, total.at[i], distance));
  if (LANES > 1 && LANES * GAP > 32) {
    const int step = GAP > 32 ? GAP : 32;
    Pack<T, N>* const own = (Pack<T, N>*)scratch + threadIdx.x;
    if (threadIdx.x % step < GAP) *own = total;
    __syncthreads();
    if (threadIdx.x % (LANES * GAP) < GAP)
#pragma unroll 8
      for (int distance = step; distance < LANES * GAP; distance += step) {
        const Pack<T, N> other = own[distance];
#pragma unroll
        for (int i = 0; i < N; ++i) total.at[i] = merge(total.at[i], other.at[i]);
      }
    __syncthreads();
  }
}
