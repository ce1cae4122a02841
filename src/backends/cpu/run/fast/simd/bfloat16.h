// Arithmetic for results that AVX512-BF16 rounds to eight bits, which can be rough.
#pragma once

#include "backends/cpu/run/fast/simd/finish.h"
#include "base/scalar.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define INGOT_HAS_PAIRS 1

namespace ingot::cpu::INGOT_ISA {

// Two vectors as the words of one. The intrinsic would need a target attribute on every function
// that this is inlined into.
HWY_INLINE Floats to_pairs(Floats first, Floats second) {
  Floats words;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words.raw) : "v"(first.raw), "v"(second.raw));
  return words;
}

// Writes neighbouring vectors, of which the last has `last_count` elements.
template <int kVectors>
HWY_INLINE void store_rounded(const Floats (&values)[kVectors], uint16_t* to, int64_t last_count) {
  constexpr int kLastPair = (kVectors - 1) / 2 * 2;
  INGOT_UNROLL
  for (int first = 0; first < kLastPair; first += 2, to += 2 * kLanes) {
    store(to_pairs(values[first], values[first + 1]), reinterpret_cast<float*>(to));
  }
  const hn::Repartition<uint16_t, FloatTag> halves;
  const auto inside = hn::FirstN(halves, (kVectors - 1 - kLastPair) * kLanes + last_count);
  const Floats words = to_pairs(values[kLastPair], values[kVectors - 1]);
  hn::BlendedStore(hn::BitCast(halves, words), inside, halves, to);
}

// Within 1e-4, relative. It is zero below -100, since subnormal results would be slow.
HWY_INLINE Floats rough_exp2(Floats x) {
  const Floats fraction = {_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  const Floats power = polynomial(fraction, 1.0F, 0.695116786F, 0.227644991F, 0.0770670420F);
  const __mmask16 counts = _mm512_cmp_ps_mask(x.raw, splat(-100).raw, _CMP_NLT_UQ);
  return {_mm512_maskz_scalef_ps(counts, power.raw, x.raw)};
}

// x / (1 + 2 to the `power`), within 2e-4, relative.
HWY_INLINE Floats rough_gate(Floats x, Floats power) {
  return x * hn::ApproximateReciprocal(splat(1) + rough_exp2(power));
}

HWY_INLINE Floats rough_silu(Floats x) {
  return rough_gate(x, x * splat(-kLog2OfE));
}

HWY_INLINE Floats rough_gelu_tanh(Floats x) {
  return rough_gate(x, x * polynomial(x * x, -kGeluLinear * kLog2OfE, -kGeluCubic * kLog2OfE));
}

// Within 3e-4, relative, from -5 up. Below that it is within 1e-8 of a result under 2e-6.
HWY_INLINE Floats rough_gelu(Floats x) {
  const Floats tail = rough_exp2(polynomial(hn::Abs(x), -1.0F, -1.1487697F, -0.465770381F,
                                            -0.0468505237F, 0.00540521746F, -0.000277853089F));
  return x * hn::IfThenElse(hn::Lt(x, splat(0)), tail, splat(1) - tail);
}

// Gives `apply` the rough form of an inner function, if that is one.
template <typename Apply>
HWY_INLINE void with_rough_form(ScalarFn function, const Apply& apply) {
  if (function == ScalarFn::kSilu) apply(rough_silu);
  if (function == ScalarFn::kGelu) apply(rough_gelu);
  if (function == ScalarFn::kGeluTanh) apply(rough_gelu_tanh);
}

}  // namespace ingot::cpu::INGOT_ISA

#else
#define INGOT_HAS_PAIRS 0
#endif
