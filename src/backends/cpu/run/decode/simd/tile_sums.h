// What the products of narrow_product.h share: a tile of sums, and its way out.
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

// `sums` has a row of kNarrowWidth for each of the product's.
HWY_NOINLINE inline void write_tile(const float* sums, const NarrowProduct& product) {
  for (int64_t column = 0; column < product.columns; column += kLanes) {
    const int64_t count = product.columns - column;
    const Floats bias = bias_of(product.finish, column, count);
    for (int64_t row = 0; row < product.row_count; ++row) {
      const Floats sum = load(sums + row * kNarrowWidth + column) + bias;
      store_up_to(add_and_activate(sum, product.finish, row, column, count),
                  product.out + row * product.out_pitch + column, count);
    }
  }
}

// `Sums::compute<rows>(product, sums)` fills in a tile of just so many rows.
template <typename Sums, int kRows = kTileRows>
void multiply_tile(const NarrowProduct& product) {
  if constexpr (kRows > 1) {
    if (product.row_count < kRows) return multiply_tile<Sums, kRows - 1>(product);
  }
  HWY_ALIGN float sums[kRows * kNarrowWidth];
  Sums::template compute<kRows>(product, sums);
  write_tile(sums, product);
}

}  // namespace ingot::cpu::INGOT_ISA
