// Runs a product whose sums never leave the nearest cache as they are, because its result is of a
// narrower type. Each sum is made in one go, and a strip of them at a time is handed on.
//
// Panels all have the full width. The multiplier gets the first panel of a strip, and writes whole
// vectors of bare sums. It moves through the memory to prefetch in order, by
// TileProduct::prefetch_step for each interval of each panel.
#pragma once

#include "backends/cpu/run/fast/gemm.h"

namespace ingot::cpu {

Status run_strips(const Gemm& gemm, const Factors& factors, const Packer& packer,
                  const StripSink& sink, const KernelCall& call);

}  // namespace ingot::cpu
