// A tile of integer sums in registers. A `Words` type gives the arithmetic:
//
//   kVectors                the most vectors in a panel
//   add(sum, left, right)   adds the products of one word. `left` holds it in every lane, and
//                           `right` is a vector of a panel's row.
//   kRun                    words whose products can be added in 16 bits; it divides
//                           kPrefetchInterval. If it is over 1, add_run(sum, shorts) takes such
//                           sums.
#pragma once

#include "backends/cpu/run/fast/simd/finish.h"
#include "backends/cpu/run/integer/simd/words.h"

namespace ingot::cpu::INGOT_ISA {

template <typename Words, int kRows, int kVectors>
class IntegerSums {
 public:
  static constexpr int kWidth = kVectors * kLanes;

  HWY_INLINE IntegerSums() {
    INGOT_UNROLL
    for (int index = 0; index < kRows * kVectors; ++index) sums_[index] = hn::Zero(kInts32);
  }

  HWY_INLINE void accumulate(const TileProduct& product, const int32_t* weights,
                             uintptr_t& prefetch) {
    const int64_t depth = product.depth;
    for (int64_t segment = 0; segment < product.segments; ++segment) {
      const float* rows[kRows];
      INGOT_UNROLL
      for (int row = 0; row < kRows; ++row) rows[row] = product.rows[segment * kTileRows + row];

      int64_t step = 0;
      for (; step + kPrefetchInterval <= depth; step += kPrefetchInterval) {
        prefetch_lines(prefetch, product.prefetch_step);
        INGOT_UNROLL
        for (int ahead = 0; ahead < kPrefetchInterval; ahead += Words::kRun) {
          add_run(rows, step + ahead, weights);
        }
      }
      for (; step < depth; ++step) add_word(rows, step, weights);
    }
  }

  HWY_INLINE void write(int32_t* out, int64_t pitch) const {
    INGOT_UNROLL
    for (int index = 0; index < kRows * kVectors; ++index) {
      hn::StoreU(sums_[index], kInts32, out + index / kVectors * pitch + index % kVectors * kLanes);
    }
  }

 private:
  // Calls visit(index of a sum, left, right) for one word of every row and column.
  template <typename Visit>
  static HWY_INLINE void for_each_product(const float* const* rows, int64_t step,
                                          const int32_t*& weights, const Visit& visit) {
    Ints32 right[kVectors];
    INGOT_UNROLL
    for (int vector = 0; vector < kVectors; ++vector, weights += kLanes) {
      right[vector] = hn::LoadU(kInts32, weights);
    }
    INGOT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Ints32 left = repeat_word(rows[row] + step);
      INGOT_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        visit(row * kVectors + vector, left, right[vector]);
      }
    }
  }

  HWY_INLINE void add_word(const float* const* rows, int64_t step, const int32_t*& weights) {
    for_each_product(rows, step, weights, [&](int index, Ints32 left, Ints32 right) {
      Words::add(sums_[index], left, right);
    });
  }

  HWY_INLINE void add_run(const float* const* rows, int64_t step, const int32_t*& weights) {
    if constexpr (Words::kRun == 1) {
      add_word(rows, step, weights);
    } else {
      Ints32 runs[kRows * kVectors];
      INGOT_UNROLL
      for (int word = 0; word < Words::kRun; ++word) {
        for_each_product(rows, step + word, weights, [&](int index, Ints32 left, Ints32 right) {
          Shorts run = multiply_bytes(left, right);
          if (word > 0) run += hn::BitCast(ShortTag(), runs[index]);
          runs[index] = hn::BitCast(kInts32, run);
          pin(runs[index]);
        });
      }
      INGOT_UNROLL
      for (int index = 0; index < kRows * kVectors; ++index)
        Words::add_run(sums_[index], runs[index]);
    }
  }

  Ints32 sums_[kRows * kVectors];
};

// See strips.h.
template <typename Words, int kRows = kTileRows, int kVectors = Words::kVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_integers(const TileProduct& product) {
  using Sums = IntegerSums<Words, kRows, kVectors>;
  if constexpr (kRows > 1) {
    if (product.row_count < kRows) return multiply_integers<Words, kRows - 1, kVectors>(product);
  }
  if constexpr (kVectors > 1) {
    if (product.panel_width < Sums::kWidth) {
      return multiply_integers<Words, kRows, kVectors - 1>(product);
    }
  }
  auto prefetch = reinterpret_cast<uintptr_t>(product.prefetch);
  for (int64_t column = 0; column < product.columns; column += Sums::kWidth) {
    Sums sums;
    sums.accumulate(product,
                    reinterpret_cast<const int32_t*>(product.panels) + column * product.panel_depth,
                    prefetch);
    sums.write(reinterpret_cast<int32_t*>(product.out) + column, product.out_pitch);
  }
}

template <typename Words>
constexpr Multiplier integer_multiplier() {
  return {.lanes = kLanes,
          .panel_vectors = Words::kVectors,
          .tile_rows = kTileRows,
          .tile_depth = INT32_MAX,
          .block_bytes = (kLanes == 16 ? 256 : 128) << 10,
          .multiply = multiply_integers<Words>};
}

}  // namespace ingot::cpu::INGOT_ISA
