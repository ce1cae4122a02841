// Loads and stores between floats and codes. Counts are from 1 up, and one vector is touched at
// most.
#pragma once

#include "backends/cpu/run/codes.h"
#include "backends/cpu/run/simd/math.h"

namespace ingot::cpu::INGOT_ISA {

template <typename Code>
HWY_INLINE Ints32 load_codes(const Code* from, int64_t count) {
  const hn::Rebind<Code, FloatTag> codes;
  if (HWY_LIKELY(count >= kLanes)) return hn::PromoteTo(kInts32, hn::LoadU(codes, from));
  Code lanes[kLanes] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) lanes[lane] = from[lane];
  }
  return hn::PromoteTo(kInts32, hn::LoadU(codes, lanes));
}

// A Quantizer in registers.
class CodeWriter {
 public:
  HWY_INLINE explicit CodeWriter(const Quantizer& quantizer)
      : scale_(splat(quantizer.scale)),
        offset_(splat(quantizer.offset)),
        low_(splat(quantizer.low)),
        high_(splat(quantizer.high)) {}

  // The product is rounded by itself, as the program's would be.
  HWY_INLINE Floats scaled(Floats x) const { return x * scale_ + offset_; }

  HWY_INLINE void write(Floats scaled, uint8_t* to, int64_t count) const {
    const hn::Rebind<uint8_t, FloatTag> bytes;
    // Adding this rounds, and leaves a code of either sign in the lowest byte.
    const Floats shifted = hn::Min(hn::Max(scaled, low_), high_) + splat(0x1.8p23F);
    const auto codes =
        hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<FloatTag>(), shifted));
    if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(codes, bytes, to);
    uint8_t lanes[kLanes];
    hn::StoreU(codes, bytes, lanes);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) to[lane] = lanes[lane];
    }
  }

 private:
  Floats scale_;
  Floats offset_;
  Floats low_;
  Floats high_;
};

}  // namespace ingot::cpu::INGOT_ISA
