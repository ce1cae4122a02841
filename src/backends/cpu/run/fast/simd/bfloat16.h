// Arithmetic for results that AVX512-BF16 rounds to eight bits, which can be rough.
#pragma once

#include "backends/cpu/run/simd/math.h"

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

// Writes the first `count` elements, from 1 to kLanes.
HWY_INLINE void store_rounded(Floats values, uint16_t* to, int64_t count) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  hn::Vec<decltype(halves)> rounded;
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded.raw) : "v"(values.raw));
  hn::BlendedStore(rounded, hn::FirstN(halves, count), halves, to);
}

// Within 1e-4, relative. It is zero below -100, since subnormal results would be slow.
HWY_INLINE Floats rough_exp2(Floats x) {
  const Floats fraction = {_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  const Floats power = polynomial(fraction, 1.0F, 0.695116786F, 0.227644991F, 0.0770670420F);
  const __mmask16 counts = _mm512_cmp_ps_mask(x.raw, splat(-100).raw, _CMP_NLT_UQ);
  return {_mm512_maskz_scalef_ps(counts, power.raw, x.raw)};
}

// Within 2e-4, relative.
HWY_INLINE Floats rough_silu(Floats x) {
  return x * hn::ApproximateReciprocal(splat(1) + rough_exp2(x * splat(-kLog2OfE)));
}

}  // namespace ingot::cpu::INGOT_ISA

#else
#define INGOT_HAS_PAIRS 0
#endif
