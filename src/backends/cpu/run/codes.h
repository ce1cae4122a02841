// Codes are the 8-bit integers that stand for floats between quantised layers.
#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/run/row_functions.h"
#include "backends/cpu/run/tile.h"
#include "base/scalar.h"

namespace ingot::cpu {

constexpr bool is_code(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kInt8;
}

// Gives round(x * scale + offset), clamped. The bounds are whole numbers that the dtype can hold.
struct Quantizer {
  float scale = 1;
  float offset = 0;
  float low = 0;
  float high = 0;
};

// If the program ends in what a Quantizer does, gives the length of the part that computes its x.
// Otherwise gives the whole length.
size_t split_quantizer(std::span<const ScalarInstr> program, Quantizer& quantizer);

// Both tiles have contiguous rows, and the one that does not hold codes is float32.
INGOT_DECLARE_PER_ISA(void quantize_rows(const Quantizer& quantizer, const Tile& from,
                                         const Tile& to, int64_t rows, int64_t columns))
INGOT_DECLARE_PER_ISA(void widen_codes(const Tile& from, const Tile& to, int64_t rows,
                                       int64_t columns))

// The greatest code of each channel.
INGOT_DECLARE_PER_ISA(void pool_codes(DType dtype, const PoolWindow& window, int64_t channels,
                                      void* results))

}  // namespace ingot::cpu
