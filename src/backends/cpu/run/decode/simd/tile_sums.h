// What the products of narrow_product.h share: a tile of sums.
#pragma once

#include "backends/cpu/run/decode/narrow_product.h"
#include "backends/cpu/run/fast/simd/finish.h"

namespace ingot::cpu::INGOT_ISA {

inline constexpr int kNarrowVectors = 2;
inline constexpr int kNarrowWidth = kNarrowVectors * kLanes;

template <int kRows, typename Visit>
HWY_INLINE void for_each_sum(const Visit& visit) {
  INGOT_UNROLL
  for (int index = 0; index < kRows * kNarrowVectors; ++index) {
    visit(index / kNarrowVectors, index % kNarrowVectors);
  }
}

// `Sums::compute<rows>(product)` fills in a tile of just so many rows.
template <typename Sums, int kRows = kTileRows>
void multiply_tile(const NarrowProduct& product) {
  if constexpr (kRows > 1) {
    if (product.row_count < kRows) return multiply_tile<Sums, kRows - 1>(product);
  }
  Sums::template compute<kRows>(product);
}

}  // namespace ingot::cpu::INGOT_ISA
