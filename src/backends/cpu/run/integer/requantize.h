// The vector code that turns a strip of integer sums into floats or codes.
#pragma once

#include "backends/cpu/run/codes.h"

namespace ingot::cpu {

// Gives sum * scale + bias + addend * addend scale. All but the addend are by column.
struct Rescaling {
  const float* scales = nullptr;
  const float* biases = nullptr;
  Tile addend;  // of float32 or codes, with contiguous rows; it may have no data
  const float* addend_scales = nullptr;
};

// `sums` can be read in whole vectors. `out` has contiguous rows: of codes if there is a quantizer,
// and otherwise of float32. It may be the very elements of `sums` or of the addend.
INGOT_DECLARE_PER_ISA(void rescale_sums(const Tile& sums, const Rescaling& rescaling,
                                        const Quantizer* quantizer, const Tile& out, int64_t rows,
                                        int64_t columns))

// Adds to each column, in whole vectors.
INGOT_DECLARE_PER_ISA(void correct_sums(const Tile& sums, const int32_t* corrections, int64_t rows,
                                        int64_t columns))

}  // namespace ingot::cpu
