// Weights of a half type are widened in registers, and multiply floats.
#include "backends/cpu/run/decode/simd/tile_sums.h"
#include "backends/cpu/run/simd/halves.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

void stage_row(const float* numbers, const NarrowProduct& product, int64_t row, std::byte* tile) {
  float* run = reinterpret_cast<float*>(tile) + row * kRunLength;
  for (int64_t block = 0; block < product.blocks; ++block) {
    std::memcpy(run, numbers + block * kRunLength, kRunLength * sizeof(float));
    run += product.row_count * kRunLength;
  }
}

template <typename Format>
struct HalfSums {
  template <int kRows>
  static HWY_NOINLINE HWY_FLATTEN void compute(const NarrowProduct& product) {
    // Few rows make too few sums to hide an addition's latency, so steps take turns at several.
    constexpr int kTurns = kRows <= 2 ? 2 : 1;
    Floats sums[kTurns][kRows][kNarrowVectors];
    for_each_sum<kRows>([&](int row, int vector) {
      sums[0][row][vector] = splat(0);
      if constexpr (kTurns == 2) sums[1][row][vector] = splat(0);
    });
    const auto* weights = reinterpret_cast<const uint16_t*>(product.weights);
    const auto* runs = reinterpret_cast<const float*>(product.tile);
    auto prefetch = reinterpret_cast<uintptr_t>(product.prefetch);

    for (int64_t block = 0; block < product.blocks; ++block, runs += kRows * kRunLength) {
      for (int first = 0; first < kRunLength; first += kRunLength / kPrefetchInterval) {
        prefetch_lines(prefetch, product.prefetch_step / kPrefetchInterval);
        INGOT_UNROLL
        for (int step = 0; step < kRunLength / kPrefetchInterval; ++step) {
          const Floats right[kNarrowVectors] = {Format::read(weights),
                                                Format::read(weights + kLanes)};
          for_each_sum<kRows>([&](int row, int vector) {
            Floats& sum = sums[step % kTurns][row][vector];
            sum = add_in_place(sum, splat(runs[row * kRunLength + first + step]), right[vector]);
          });
          weights += kNarrowWidth;
        }
      }
    }
    for_each_sum<kRows>([&](int row, int vector) {
      Floats sum = sums[0][row][vector];
      if constexpr (kTurns == 2) sum += sums[1][row][vector];
      store(sum, product.sums + row * product.sum_pitch + vector * kLanes);
    });
  }
};

template <typename Format>
constexpr NarrowMultiplier kMultiplierOf = {
    kNarrowWidth, kTileRows, sizeof(float), 1, stage_row, multiply_tile<HalfSums<Format>>};

}  // namespace

const NarrowMultiplier& choose_half_multiplier(DType dtype) {
  return dtype == DType::kFloat16 ? kMultiplierOf<Float16Format> : kMultiplierOf<BFloat16Format>;
}

}  // namespace ingot::cpu::INGOT_ISA
