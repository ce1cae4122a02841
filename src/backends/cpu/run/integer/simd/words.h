// Products of the bytes and halves that 32-bit lanes hold.
#pragma once

#include "backends/cpu/run/simd/vector.h"

namespace ingot::cpu::INGOT_ISA {

using ShortTag = hn::Repartition<int16_t, IntTag>;
using Shorts = hn::Vec<ShortTag>;

HWY_INLINE Ints32 repeat_word(const float* from) {
  int32_t word;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(kInts32, word);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

// Fixes the register of a sum and the order of the additions, or GCC regroups them and spills.
HWY_INLINE void pin(Ints32& sum) {
  asm volatile("" : "+v"(sum.raw));
}

// Of 16-bit lanes: the sum of the products of each pair.
HWY_INLINE Ints32 multiply_halves(Ints32 a, Ints32 b) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_madd_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_madd_epi16(a.raw, b.raw)};
#else
  return {_mm_madd_epi16(a.raw, b.raw)};
#endif
}

// Of unsigned and signed bytes: the sum of the products of each pair, if that fits 16 bits.
HWY_INLINE Shorts multiply_bytes(Ints32 a, Ints32 b) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
#else
  return {_mm_maddubs_epi16(a.raw, b.raw)};
#endif
}

#else

HWY_INLINE void pin(Ints32& /*sum*/) {}

HWY_INLINE Ints32 multiply_halves(Ints32 a, Ints32 b) {
#if HWY_ARCH_ARM_A64
  const int16x8_t left = vreinterpretq_s16_s32(a.raw);
  const int16x8_t right = vreinterpretq_s16_s32(b.raw);
  return Ints32(
      vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right)));
#else
  const auto low = [](Ints32 x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#endif
}

HWY_INLINE Shorts multiply_bytes(Ints32 a, Ints32 b) {
  const ShortTag shorts;
  const Shorts left = hn::BitCast(shorts, a);
  const Shorts right = hn::BitCast(shorts, b);
  const Shorts byte = hn::Set(shorts, 0xff);
  return hn::And(left, byte) * hn::ShiftRight<8>(hn::ShiftLeft<8>(right)) +
         hn::And(hn::ShiftRight<8>(left), byte) * hn::ShiftRight<8>(right);
}

#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

// These two need VNNI. Its intrinsics would need a target attribute on every function that they are
// inlined into.
HWY_INLINE void add_byte_products(Ints32& sum, Ints32 unsigned_bytes, Ints32 signed_bytes) {
#if HWY_TARGET <= HWY_AVX3
  asm volatile("vpdpbusd %2, %1, %0"
               : "+v"(sum.raw)
               : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  asm volatile("%{vex%} vpdpbusd %2, %1, %0"
               : "+x"(sum.raw)
               : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
}

HWY_INLINE void add_half_products(Ints32& sum, Ints32 a, Ints32 b) {
#if HWY_TARGET <= HWY_AVX3
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
}

#endif

#if HWY_ARCH_ARM_A64

// It needs Isa::kNeonDot. Unless the whole build may use that, the intrinsic would need a target
// attribute on every function that it is inlined into.
HWY_INLINE void add_signed_byte_products(Ints32& sum, Ints32 a, Ints32 b) {
#if defined(__ARM_FEATURE_DOTPROD)
  sum.raw = vdotq_s32(sum.raw, vreinterpretq_s8_s32(a.raw), vreinterpretq_s8_s32(b.raw));
#else
  asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(b.raw));
#endif
}

#endif

}  // namespace ingot::cpu::INGOT_ISA
