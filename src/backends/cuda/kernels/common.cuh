// What every kernel uses. NVRTC compiles these files with no headers but each other.
#pragma once

using int64 = long long;

struct Half {
  unsigned short bits;
};

struct BFloat16 {
  unsigned short bits;
};

struct alignas(64) TensorMap {
  unsigned char opaque[128];
};

// N elements that move as one access.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];
};

// From a storage type to the type that is computed with.
template <typename T>
__device__ __forceinline__ T widen(T value) {
  return value;
}

__device__ __forceinline__ float widen(Half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

__device__ __forceinline__ float widen(BFloat16 value) {
  return __uint_as_float(static_cast<unsigned>(value.bits) << 16);
}

template <typename T>
using ValueOf = decltype(widen(T{}));

template <typename T>
__device__ __forceinline__ T narrow(ValueOf<T> value) {
  return value;
}

template <>
__device__ __forceinline__ Half narrow<Half>(float value) {
  Half result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}

template <>
__device__ __forceinline__ BFloat16 narrow<BFloat16>(float value) {
  BFloat16 result;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
  const unsigned bits = __float_as_uint(value);
  result.bits = value != value ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
#endif
  return result;
}

// Under programmatic dependent launch a kernel starts while the one before it still runs. Pointers
// to anything but constants must not be `__restrict__`, or loads can move above this wait.
__device__ __forceinline__ void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, as far as its own `wait_for_inputs`.
__device__ __forceinline__ void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
