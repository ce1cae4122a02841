// Takes the results of warpgroup.cuh from registers to memory.
#pragma once

#include "attention/warpgroup_feed.cuh"

// Both writers are made while the last product runs, for a thread whose first query is `row`.
template <typename Config, typename Y>
struct PlainWriter {
  const AttentionSizes& sizes;
  const Y& y;
  const QueryJob& job;
  Index row;

  template <typename Tile>
  INGOT_DEVICE void write(const Tile& tile) const {
    tile.store_with([&](int half, int column, Pairs<typename Config::Element, 4> values) {
      if (row + 8 * half >= sizes.queries || column >= sizes.value_depth) return;
      *reinterpret_cast<decltype(values)*>(
          y.target.address(0, job.batch, job.head, row + 8 * half, column)) = values;
    });
  }
};

// For a result with an epilogue, whose operands it loads at once.
template <typename Config, typename Y>
struct EpilogueWriter {
  static constexpr int kHalves = 2 / Config::kSplits;
  static constexpr int kEights = 2 * Config::kValuePanels;

  const AttentionSizes& sizes;
  const Y& y;
  const QueryJob& job;
  Index row;
  typename Y::Operands operands[kHalves][kEights];

  static INGOT_DEVICE Index column_of(int number) { return 32 * number + threadIdx.x % 4 * 8; }

  INGOT_DEVICE EpilogueWriter(const AttentionSizes& sizes, const Y& y, const QueryJob& job,
                              Index row)
      : sizes(sizes), y(y), job(job), row(row) {
#pragma unroll
    for (int i = 0; i < kHalves * kEights; ++i) {
      const int half = i / kEights, number = i % kEights;
      operands[half][number] =
          y.fetch(job.batch, job.head, at_most(row + 8 * half, sizes.queries - 1),
                  at_most(column_of(number), sizes.value_depth - 8));
    }
  }

  template <typename Tile>
  INGOT_DEVICE void write(const Tile& tile) const {
    tile.store_eights_with([&](int half, int number, Pairs<typename Config::Element, 8> values) {
      if (row + 8 * half >= sizes.queries || column_of(number) >= sizes.value_depth) return;
      y.store(values, operands[half][number], job.batch, job.head, row + 8 * half,
              column_of(number));
    });
  }
};
