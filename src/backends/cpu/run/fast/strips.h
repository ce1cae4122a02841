// Runs a product whose sums never leave the nearest cache as they are, because its result is of a
// narrower type. Each sum is made in one go, and a strip of them at a time is handed on.
//
// The right factor is packed at load into panels that all have the full width. The multiplier gets
// the first panel of a strip, and writes whole vectors of bare sums. It moves through the memory to
// prefetch in order, by TileProduct::prefetch_step for each interval of each panel.
#pragma once

#include "backends/cpu/run/fast/gemm.h"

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

Status run_strips(const Gemm& gemm, const Factors& factors, const Packer& packer,
                  const StripSink& sink, const KernelCall& call);

}  // namespace ingot::cpu
