// A warp's matrix product on half types, TF32 or 8-bit integers, from sm_80 on.
#pragma once

#include "scalar.cuh"

// sums (16 by 8) += a (16 by 16) * b (16 by 8). For float, meaning TF32, the depth is 8.
template <typename T>
__device__ __forceinline__ void warp_mma(float* sums, const unsigned (&a)[4], unsigned b0,
                                         unsigned b1) {
#define INGOT_MMA(depth, type)                                               \
  asm("mma.sync.aligned.m16n8k" depth ".row.col.f32." type "." type          \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kIsSame<T, Half>) {
    INGOT_MMA("16", "f16");
  } else if constexpr (kIsSame<T, BFloat16>) {
    INGOT_MMA("16", "bf16");
  } else {
    INGOT_MMA("8", "tf32");
  }
#undef INGOT_MMA
}

// For a of type T and b of int8, the depth is 32.
template <typename T>
__device__ __forceinline__ void warp_mma(int* sums, const unsigned (&a)[4], unsigned b0,
                                         unsigned b1) {
#define INGOT_MMA(type)                                                         \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kIsSame<T, signed char>) {
    INGOT_MMA("s8");
  } else {
    INGOT_MMA("u8");
  }
#undef INGOT_MMA
}

// Where a thread keeps its `column`-th sum of its upper (half 0) or lower row, over several
// products.
__device__ __forceinline__ constexpr int accumulator_index(int half, int column) {
  return column / 2 * 4 + half * 2 + column % 2;
}
