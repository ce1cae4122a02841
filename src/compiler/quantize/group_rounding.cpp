// Chooses a scale and an offset for each group of a weight's row.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <thread>

#include "backends/cpu/run/thread_pool.h"
#include "base/float16.h"
#include "compiler/quantize/rounding.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

// How far inside a group's smallest and largest weights its end codes may lie, in steps. Every
// pairing of two is tried.
constexpr std::array<float, 4> kInsets = {-0.2F, 0.1F, 0.4F, 0.7F};
constexpr size_t kCandidates = kInsets.size() * kInsets.size();
constexpr int64_t kElementsForAThread = 1 << 16;

// Between these, float16 holds a matrix's scales and offsets with all its precision.
constexpr float kSmallestForFloat16 = 0x1p-6F;
constexpr float kLargestForFloat16 = 0x1p14F;

struct Grid {
  float scale = 0;
  float offset = 0;
};

// Written so that compilers vectorise it. The large number pushes the fraction out.
float nearest_code(float position, float last) {
  constexpr float kNoFraction = 0x1.8p23F;
  position = position > 0 ? position : 0;
  position = position < last ? position : last;
  return (position + kNoFraction) - kNoFraction;
}

// Each candidate assigns codes, and least squares gives the best grid for those.
Grid fit_grid(std::span<const float> group, const float* importance, Grid spanning, float last) {
  using Lanes = std::array<float, kCandidates>;
  Lanes start;
  Lanes stretch;
  for (size_t i = 0; i < kCandidates; ++i) {
    start[i] = kInsets[i / kInsets.size()];
    stretch[i] = last / (last - start[i] - kInsets[i % kInsets.size()]);
  }

  // Positions are in steps of the spanning grid, and centred, which keeps the sums accurate.
  const float middle = last / 2;
  const float per_step = 1 / spanning.scale;
  Lanes codes = {};
  Lanes squares = {};
  Lanes products = {};
  float total = 0;
  float positions = 0;
  for (size_t k = 0; k < group.size(); ++k) {
    const float position = (group[k] - spanning.offset) * per_step;
    total += importance[k];
    positions += importance[k] * (position - middle);
#pragma GCC unroll 1
    for (size_t i = 0; i < kCandidates; ++i) {
      const float code = nearest_code((position - start[i]) * stretch[i], last) - middle;
      const float weighted = importance[k] * code;
      codes[i] += weighted;
      squares[i] += weighted * code;
      products[i] += weighted * (position - middle);
    }
  }

  Grid best = spanning;
  float most_explained = 0;
  for (size_t i = 0; i < kCandidates; ++i) {
    const float variance = total * squares[i] - codes[i] * codes[i];
    const float covariance = total * products[i] - codes[i] * positions;
    if (!(variance > 0) || covariance * covariance <= most_explained * variance) continue;
    const float slope = covariance / variance;
    most_explained = slope * covariance;
    const float first = (positions - slope * codes[i]) / total + middle * (1 - slope);
    best = {slope * spanning.scale, spanning.offset + first * spanning.scale};
  }
  return best;
}

// Stores `value`, and gives it as it was stored.
float store(Constant& constant, int64_t index, float value) {
  if (constant.dtype == DType::kFloat32) {
    return reinterpret_cast<float*>(constant.storage.get())[index] = value;
  }
  const uint16_t bits = float_to_float16(value);
  reinterpret_cast<uint16_t*>(constant.storage.get())[index] = bits;
  return float16_to_float(bits);
}

// `work` gets each row with its index, and must not throw.
void for_each_row(const Constant& weight, int threads,
                  const std::function<void(int64_t, std::span<const float>)>& work) {
  const int64_t count = std::min<int64_t>(threads > 0 ? threads : cpu::default_thread_count(),
                                          1 + weight.element_count() / kElementsForAThread);
  std::vector<std::vector<float>> rows(count, std::vector<float>(weight.shape[1]));
  std::atomic<int64_t> next = 0;
  const auto take_rows = [&](int64_t thread) {
    for (int64_t row = next++; row < weight.shape[0]; row = next++) {
      read_row(weight, row, rows[thread]);
      work(row, rows[thread]);
    }
  };
  std::vector<std::jthread> helpers;
  for (int64_t thread = 1; thread < count; ++thread) helpers.emplace_back(take_rows, thread);
  take_rows(0);
}

// Not finite if any weight is not.
float largest_magnitude(const Constant& weight, int threads) {
  std::vector<uint32_t> largest(weight.shape[0]);
  for_each_row(weight, threads, [&](int64_t row, std::span<const float> elements) {
    uint32_t bits = 0;
    for (const float x : elements) bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(x)));
    largest[row] = bits;
  });
  return std::bit_cast<float>(*std::max_element(largest.begin(), largest.end()));
}

Grid spanning_grid(std::span<const float> group, float last) {
  float low = group[0];
  float high = group[0];
  for (const float x : group) {
    low = x < low ? x : low;
    high = x > high ? x : high;
  }
  return {high / last - low / last, low};
}

void write_codes(std::span<const float> group, Grid grid, int bits, uint8_t* bytes) {
  const auto last = static_cast<float>((1 << bits) - 1);
  const float per_step = std::isnormal(grid.scale) ? 1 / grid.scale : 0;
  const auto code = [&](size_t k) {
    return static_cast<int>(nearest_code((group[k] - grid.offset) * per_step, last));
  };
  if (bits == 8) {
    for (size_t k = 0; k < group.size(); ++k) bytes[k] = code(k);
  } else {
    for (size_t k = 0; k < group.size() / 2; ++k) bytes[k] = code(2 * k) | code(2 * k + 1) << 4;
  }
}

}  // namespace

std::optional<GroupedWeight> round_in_groups(const Constant& weight, int bits, int group_size,
                                             std::span<const float> importance, int threads) {
  const float largest = largest_magnitude(weight, threads);
  if (!std::isfinite(largest)) return std::nullopt;
  const bool suits_float16 = largest >= kSmallestForFloat16 && largest <= kLargestForFloat16;
  const DType dtype = suits_float16 ? DType::kFloat16 : DType::kFloat32;

  const int64_t rows = weight.shape[0];
  const int64_t columns = weight.shape[1];
  const int64_t groups = columns / group_size;
  const auto codes = allocate_constant(DType::kUInt8, {rows, columns * bits / 8});
  const auto scales = allocate_constant(dtype, {rows, groups});
  const auto offsets = allocate_constant(dtype, {rows, groups});
  const std::vector<float> even(importance.empty() ? columns : 0, 1);
  if (importance.empty()) importance = even;

  const auto last = static_cast<float>((1 << bits) - 1);
  for_each_row(weight, threads, [&](int64_t row, std::span<const float> elements) {
    for (int64_t g = 0; g < groups; ++g) {
      const std::span<const float> group = elements.subspan(g * group_size, group_size);
      Grid grid = spanning_grid(group, last);
      // With 256 codes there is little for a search to find.
      if (bits < 8 && std::isnormal(grid.scale)) {
        grid = fit_grid(group, &importance[g * group_size], grid, last);
      }
      const int64_t index = row * groups + g;
      grid = {store(*scales, index, grid.scale), store(*offsets, index, grid.offset)};
      write_codes(group, grid, bits,
                  reinterpret_cast<uint8_t*>(codes->storage.get()) + index * group_size * bits / 8);
    }
  });
  return GroupedWeight{codes, scales, offsets, bits};
}

}  // namespace ingot
