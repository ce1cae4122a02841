// Loads and stores that convert between floats and each element format that is computed as one.
#pragma once

#include "backends/cpu/run/simd/vector.h"
#include "base/float16.h"

namespace ingot::cpu::INGOT_ISA {

struct Float32Format {
  using Element = float;

  static HWY_INLINE Floats read(const float* from) { return load(from); }
  static HWY_INLINE void write(Floats values, float* to) { store(values, to); }
};

struct BFloat16Format {
  using Element = uint16_t;
  static constexpr hn::Rebind<uint16_t, FloatTag> kElements{};

  static HWY_INLINE Floats read(const uint16_t* from) {
    return hn::BitCast(kFloats,
                       hn::ShiftLeft<16>(hn::PromoteTo(kInts32, hn::LoadU(kElements, from))));
  }

  // Highway's own conversion truncates.
  static HWY_INLINE void write(Floats values, uint16_t* to) {
    const hn::RebindToUnsigned<FloatTag> words;
    const auto quiet_nan = hn::BitCast(kFloats, hn::Set(words, 0x7fc00000U));
    const auto bits = hn::BitCast(words, hn::IfThenElse(hn::IsNaN(values), quiet_nan, values));
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(bits + is_odd + hn::Set(words, 0x7fff));
    hn::StoreU(hn::DemoteTo(kElements, hn::BitCast(kInts32, rounded)), kElements, to);
  }
};

// Where the processor cannot convert, Highway's stand-in loses infinities and truncates.
struct Float16Format {
  using Element = uint16_t;

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64
  static constexpr hn::Rebind<hwy::float16_t, FloatTag> kElements{};

  static HWY_INLINE Floats read(const uint16_t* from) {
    return hn::PromoteTo(kFloats,
                         hn::LoadU(kElements, reinterpret_cast<const hwy::float16_t*>(from)));
  }

  static HWY_INLINE void write(Floats values, uint16_t* to) {
    hn::StoreU(hn::DemoteTo(kElements, values), kElements, reinterpret_cast<hwy::float16_t*>(to));
  }
#else
  static Floats read(const uint16_t* from) {
    float lanes[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = float16_to_float(from[lane]);
    return load(lanes);
  }

  static void write(Floats values, uint16_t* to) {
    float lanes[kLanes];
    store(values, lanes);
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = float_to_float16(lanes[lane]);
  }
#endif
};

// As load_first and store_first.
template <typename Format>
HWY_INLINE Floats read_first(const typename Format::Element* from, int64_t count) {
  if constexpr (sizeof(*from) == sizeof(float)) {
    return load_first(from, count);
  } else {
    uint16_t lanes[kLanes] = {};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const hn::Rebind<uint16_t, FloatTag> halves;
    hn::StoreU(hn::MaskedLoad(hn::FirstN(halves, count), halves, from), halves, lanes);
#else
    std::memcpy(lanes, from, count * sizeof(*from));
#endif
    return Format::read(lanes);
  }
}

template <typename Format>
HWY_INLINE void write_first(Floats values, typename Format::Element* to, int64_t count) {
  if constexpr (sizeof(*to) == sizeof(float)) {
    store_first(values, to, count);
  } else {
    uint16_t lanes[kLanes];
    Format::write(values, lanes);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const hn::Rebind<uint16_t, FloatTag> halves;
    hn::BlendedStore(hn::LoadU(halves, lanes), hn::FirstN(halves, count), halves, to);
#else
    std::memcpy(to, lanes, count * sizeof(*to));
#endif
  }
}

}  // namespace ingot::cpu::INGOT_ISA
