// A tile of integer sums in registers. A `Words` type gives the arithmetic:
//
//   kVectors                the most vectors in a panel
//   add(sum, left, right)   adds the products of one word. `left` holds it in every lane, and
//                           `right` is a vector of a panel's row.
//   kRun                    words whose products can be added in 16 bits; it divides
//                           kPrefetchInterval. If it is over 1, extend_run(run, left, right) makes
//                           such sums, and add_run(sum, run) takes them.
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
          add<Words::kRun>(rows, step + ahead, weights);
        }
      }
      for (; step < depth; ++step) add<1>(rows, step, weights);
    }
  }

  HWY_INLINE void write(int32_t* out, int64_t pitch) const {
    INGOT_UNROLL
    for (int index = 0; index < kRows * kVectors; ++index) {
      hn::StoreU(sums_[index], kInts32, out + index / kVectors * pitch + index % kVectors * kLanes);
    }
  }

 private:
  // Adds kWords words of every row. A run's 16-bit sums have the registers until its last word.
  template <int kWords>
  HWY_INLINE void add(const float* const* rows, int64_t step, const int32_t*& weights) {
    [[maybe_unused]] Ints32 runs[kRows][kVectors];
    INGOT_UNROLL
    for (int word = 0; word < kWords; ++word) {
      Ints32 right[kVectors];
      INGOT_UNROLL
      for (int vector = 0; vector < kVectors; ++vector, weights += kLanes) {
        right[vector] = hn::LoadU(kInts32, weights);
      }
      INGOT_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Ints32 left = repeat_word(rows[row] + step + word);
        INGOT_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          Ints32& sum = sums_[row * kVectors + vector];
          if constexpr (kWords == 1) {
            Words::add(sum, left, right[vector]);
          } else {
            Ints32& run = runs[row][vector];
            run = Words::extend_run(word == 0 ? hn::Zero(kInts32) : run, left, right[vector]);
            if (word + 1 == kWords) Words::add_run(sum, run);
          }
        }
      }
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
