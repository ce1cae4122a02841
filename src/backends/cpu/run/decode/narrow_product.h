// Products whose weights stay as narrow in memory as they are in the file: codes of 4 or 8 bits, or
// a half type. On a few rows, a product takes as long as its weights take to read.
//
// Weights are packed into panels of `panel_width` columns, row after row. A row of a panel of codes
// has a 32-bit word of each column. Scales and offsets have panels of their own.
//
// The left factor is staged in tiles of up to `tile_rows` rows. A tile is a series of blocks. A
// block has a run of each of its rows, then their next runs, and at last, for codes, their
// BlockScales.
#pragma once

#include <cstddef>

#include "backends/cpu/run/fast/multiply.h"
#include "base/dtype.h"

namespace ingot::cpu {

// Neighbouring numbers of a row of the left factor. Groups of codes are made of whole runs.
inline constexpr int kRunLength = 32;

// A block's numbers are rounded to integers: of 8 bits for codes of 4, and of 16 for codes of 8.
struct BlockScale {
  float step;
  float sum;  // of the rounded numbers, which is all that a group's offset multiplies
};

struct NarrowProduct {
  const std::byte* tile = nullptr;
  int64_t row_count = 0;
  int64_t blocks = 0;
  int64_t block_runs = 0;

  const std::byte* weights = nullptr;
  const std::byte* scales = nullptr;
  const std::byte* offsets = nullptr;
  DType scale_dtype = DType::kFloat32;
  int64_t group_blocks = 1;

  float* sums = nullptr;  // of the panel's whole width
  int64_t sum_pitch = 0;

  // Weights to draw into the cache meanwhile, by so many bytes a run.
  const std::byte* prefetch = nullptr;
  int64_t prefetch_step = 0;
};

struct NarrowMultiplier {
  int panel_width = 0;
  int tile_rows = 0;
  int staged_bytes = 0;     // of one number of the left factor
  int most_block_runs = 0;  // with more, the sums could overflow
  // Writes a row of `product`'s tile, of which it reads only the sizes.
  void (*stage_row)(const float* numbers, const NarrowProduct& product, int64_t row,
                    std::byte* tile) = nullptr;
  void (*multiply)(const NarrowProduct& product) = nullptr;
};

INGOT_DECLARE_PER_ISA(const NarrowMultiplier& choose_code_multiplier(Isa isa, int bits))
INGOT_DECLARE_PER_ISA(const NarrowMultiplier& choose_half_multiplier(DType dtype))

}  // namespace ingot::cpu
