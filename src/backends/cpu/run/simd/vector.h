// Highway for the instruction set being compiled. A `simd` source puts all that it defines in the
// namespace ingot::cpu::INGOT_ISA, and has no global that needs initialising at run time.
#pragma once

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

namespace ingot::cpu::INGOT_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints32 = hn::Vec<IntTag>;

inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts32;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));

HWY_INLINE Floats splat(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(kFloats, from);
}

HWY_INLINE void store(Floats values, float* to) {
  hn::StoreU(values, kFloats, to);
}

// These two touch only the first `count` elements, from 0 to kLanes. Other lanes load as zero.
HWY_INLINE Floats load_first(const float* from, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
  float lanes[kLanes] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) lanes[lane] = from[lane];
  }
  return load(lanes);
#endif
}

HWY_INLINE void store_first(Floats values, float* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(values, hn::FirstN(kFloats, count), kFloats, to);
#else
  // AVX2 has a masked store, but it is very slow on AMD's processors.
  float lanes[kLanes];
  store(values, lanes);
  const float* from = lanes;
  for (int piece = kLanes; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to, from, piece * sizeof(float));
    to += piece;
    from += piece;
  }
#endif
}

HWY_INLINE float sum_of_lanes(Floats values) {
  return hn::GetLane(hn::SumOfLanes(kFloats, values));
}

HWY_INLINE float max_of_lanes(Floats values) {
  return hn::GetLane(hn::MaxOfLanes(kFloats, values));
}

}  // namespace ingot::cpu::INGOT_ISA
