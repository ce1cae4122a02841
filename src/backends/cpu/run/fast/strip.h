// Sums that wait in the nearest cache because their result is of a narrower type.
#pragma once

#include "backends/cpu/run/fast/multiply.h"
#include "backends/cpu/run/tile.h"
#include "base/scalar.h"

namespace ingot::cpu {

// A rectangle of the result.
struct Strip {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  float* sums = nullptr;  // may be overwritten, and read in whole vectors
  int64_t pitch = 0;
};

class StripSink {
 public:
  virtual void deliver(const Strip& strip) const = 0;

 protected:
  ~StripSink() = default;
};

// Whether a kernel can apply this to its sums without the tile interpreter. Each of these
// needs a case in finish_strip and in with_rough_form.
constexpr bool is_inner_function(ScalarFn fn) {
  return fn == ScalarFn::kSilu || fn == ScalarFn::kGelu || fn == ScalarFn::kGeluTanh;
}

// A Finish and then an inner function, for sums that have left the registers. The tiles start at a
// strip's first element, have contiguous rows, and are of float32 or a half type.
struct LateFinish {
  Tile bias;  // these two may have no data
  Tile addend;
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;
  ScalarFn function = ScalarFn::kInput;  // none
  Tile out;                              // may be the very elements of the sums or of the addend
  Isa isa = Isa::kPortable;
};

INGOT_DECLARE_PER_ISA(void finish_strip(const Strip& strip, const LateFinish& finish))

}  // namespace ingot::cpu
