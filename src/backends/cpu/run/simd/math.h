// Functions of float vectors. Each passes NaN on and is right at the infinities.
#pragma once

#include <limits>

#include "backends/cpu/run/simd/vector.h"

namespace ingot::cpu::INGOT_ISA {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLog2OfE = 1.44269504F;

// Coefficients come lowest power first.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// These two give `b` if either is NaN, as x86 does. Elsewhere Highway's own drop a NaN.
HWY_INLINE Floats greater_of(Floats a, Floats b) {
  return HWY_ARCH_X86 ? hn::Max(a, b) : hn::IfThenElse(hn::Gt(a, b), a, b);
}

HWY_INLINE Floats lesser_of(Floats a, Floats b) {
  return HWY_ARCH_X86 ? hn::Min(a, b) : hn::IfThenElse(hn::Lt(a, b), a, b);
}

HWY_INLINE Floats at_least(Floats x, float low) {
  return greater_of(splat(low), x);
}

HWY_INLINE Floats at_most(Floats x, float high) {
  return lesser_of(splat(high), x);
}

HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(a), a, greater_of(a, b));
}

HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(a), a, lesser_of(a, b));
}

// e to the x is `fraction` times a power of two, whose biased exponent is in the low bits.
struct Exponential {
  Floats fraction;
  Ints32 exponent;
};

HWY_INLINE Exponential split_exponential(Floats x) {
  // Adding this leaves the nearest integer in the low bits.
  const Floats shifter = splat(0x1.8p23F + 127);
  const Floats shifted = hn::MulAdd(x, splat(kLog2OfE), shifter);
  const Floats n = shifted - shifter;
  // The logarithm of two in two parts, so that the first product is exact.
  const Floats r =
      hn::NegMulAdd(n, splat(1.42860682e-6F), hn::NegMulAdd(n, splat(0x1.62e4p-1F), x));
  return {polynomial(r, 1.0F, 1.0F, 0.499992307F, 0.166671151F, 0.0418902734F, 0.00831251399F),
          hn::BitCast(kInts32, shifted)};
}

HWY_INLINE Floats power_of_two(Ints32 exponent) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(exponent));
}

HWY_INLINE Floats exp(Floats x) {
  // Underflow is slow on some processors, so lanes that would end as zero skip it.
  const auto vanishes = hn::Lt(x, splat(-104.0F));
  const auto [fraction, exponent] = split_exponential(hn::IfThenZeroElse(vanishes, at_most(x, 89)));
  // Two factors reach both subnormal numbers and infinity.
  const Ints32 both = exponent + hn::Set(kInts32, 127);
  const Ints32 half = hn::ShiftRight<1>(both);
  return hn::IfThenZeroElse(vanishes, fraction * power_of_two(half) * power_of_two(both - half));
}

// Quicker, for x up to 88. Results below about 1e-38 are zero.
HWY_INLINE Floats exp_bounded(Floats x) {
  const auto [fraction, exponent] = split_exponential(at_least(x, -88.0F));
  return fraction * power_of_two(exponent);
}

HWY_INLINE Floats relu(Floats x) {
  return at_least(x, 0);
}

// numerator / (1 + exp(-x))
HWY_INLINE Floats times_sigmoid(Floats numerator, Floats x) {
  // From 88.4 up the power of two, and so the denominator, is infinite.
  const auto [fraction, exponent] = split_exponential(at_least(at_most(hn::Neg(x), 89), -80));
  return numerator / hn::MulAdd(fraction, power_of_two(exponent), splat(1));
}

HWY_INLINE Floats sigmoid(Floats x) {
  return times_sigmoid(splat(1), x);
}

HWY_INLINE Floats silu(Floats x) {
  return times_sigmoid(x, x);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats size = at_most(hn::Abs(x), 10);
  const Floats square = size * size;
  const Floats small = hn::MulAdd(size * square,
                                  polynomial(square, -0.333332819F, 0.133314422F, -0.0537397142F,
                                             0.0206390842F, -0.00570498342F),
                                  size);
  const Floats large = splat(1) - splat(2) / (exp_bounded(size + size) + splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.625F)), small, large), x);
}

// erfc(x) for x at least zero, with a small absolute error.
HWY_INLINE Floats erfc_of_positive(Floats x) {
  return exp_bounded(x * polynomial(x, -1.12838158F, -0.636574661F, -0.103048283F, 0.0199081853F,
                                    -0.000954691143F, -0.000748803215F, 0.000212928446F,
                                    -1.88026978e-05F));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats small = size * polynomial(size * size, 1.12837917F, -0.376126188F, 0.112833766F,
                                         -0.026834627F, 0.00511434984F, -0.000674954042F);
  const Floats large = splat(1) - erfc_of_positive(size);
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.75F)), small, large), x);
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = splat(0.5F) * erfc_of_positive(hn::Abs(x) * splat(0.707106781F));
  return x * hn::IfThenElse(hn::Lt(x, splat(0)), tail, splat(1) - tail);
}

// The tanh form of GELU is x times the sigmoid of a cubic, with these coefficients.
inline constexpr float kGeluLinear = 1.59576912F;
inline constexpr float kGeluCubic = 0.0713548163F;

HWY_INLINE Floats gelu_tanh(Floats x) {
  return times_sigmoid(x, x * polynomial(x * x, kGeluLinear, kGeluCubic));
}

HWY_INLINE Floats hard_sigmoid(Floats x) {
  return at_most(relu(x + splat(3)), 6) * splat(1.0F / 6);
}

HWY_INLINE Floats hard_swish(Floats x) {
  return x * hard_sigmoid(x);
}

}  // namespace ingot::cpu::INGOT_ISA
