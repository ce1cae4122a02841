// Chooses, from a histogram of a tensor, the part of its range that the codes are to span.
#pragma once

#include <span>

#include "compiler/quantize/quantization.h"

namespace ingot {

inline constexpr int kHistogramBins = 2048;

struct Bins {
  int first = 0;
  int end = kHistogramBins;
};

// The result holds the bin `anchor`, which is where zero lies.
Bins choose_bins(std::span<const double> counts, int anchor, const Quantization& settings);

}  // namespace ingot
