// The last steps of every kernel in this folder.
#pragma once

#include "backends/cpu/run/fast/multiply.h"
#include "backends/cpu/run/simd/math.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#if defined(INGOT_BARE_METAL)
#define INGOT_UNROLL  // it has no vector registers, and little flash
#else
#define INGOT_UNROLL _Pragma("GCC unroll 32")
#endif

namespace ingot::cpu::INGOT_ISA {

// These two take a count from 1 up, and touch one vector at most.
HWY_INLINE Floats load_up_to(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : load_first(from, count);
}

HWY_INLINE void store_up_to(Floats values, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) {
    store(values, to);
  } else {
    store_first(values, to, count);
  }
}

// sum + left * right. The empty statement fixes the order of these and the register of each sum.
// Left to itself, GCC shuffles both, and then spills.
HWY_INLINE Floats add_in_place(Floats sum, Floats left, Floats right) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto result = hn::MulAdd(left, right, sum).raw;
  asm volatile("" : "+v"(result) : "v"(left.raw), "v"(right.raw));
  return {result};
#else
  return hn::MulAdd(left, right, sum);
#endif
}

// Draws the next `bytes` into the second-level cache.
HWY_INLINE void prefetch_lines(uintptr_t& address, int64_t bytes) {
  const uintptr_t end = address + bytes;
  for (; address < end; address += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }
  address = end;
}

HWY_INLINE Floats clamp(Floats x, float low, float high) {
  return at_most(at_least(x, low), high);
}

HWY_INLINE Floats bias_of(const Finish& finish, int64_t column, int64_t count) {
  return finish.bias != nullptr ? load_up_to(finish.bias + column, count) : splat(0);
}

// All of `finish` but the bias.
HWY_INLINE Floats add_and_activate(Floats sum, const Finish& finish, int64_t row, int64_t column,
                                   int64_t count) {
  if (finish.addend != nullptr) {
    sum += load_up_to(finish.addend + row * finish.addend_pitch + column, count);
  }
  if (finish.activation == Activation::kClamp) return clamp(sum, finish.low, finish.high);
  return finish.activation == Activation::kHardSwish ? hard_swish(sum) : sum;
}

}  // namespace ingot::cpu::INGOT_ISA
