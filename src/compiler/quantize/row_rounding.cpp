// Gives each row of an integer product's weight one scale.
#include <algorithm>
#include <cmath>

#include "compiler/quantize/rounding.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

constexpr float kLargestCode = 127;
constexpr float kLargestSum = 128;
constexpr float kCorrelation = 0.6F;  // of neighbouring pixels; most feature maps have more

// The channels of a tap whose codes a kernel adds in 16 bits.
using ColumnSet = std::vector<int64_t>;

std::vector<ColumnSet> column_sets(int64_t channels, int run) {
  std::vector<ColumnSet> sets;
  for (int64_t first = 0; run > 0 && first < channels; first += run) {
    const size_t even = sets.size();
    sets.resize(even + 2);
    for (int64_t k = first; k < std::min(first + run, channels); ++k) {
      sets[even + k % 4 / 2].push_back(k);
    }
  }
  return sets;
}

// A later tap of a window, and how much of a tap's rounding error it takes on.
struct Heir {
  int64_t tap = 0;
  float share = 0;
};

// For each tap. Neighbouring pixels are alike, so errors of opposite signs on neighbouring taps
// cancel. The shares are the best for a correlation that falls by one factor with each step.
std::vector<std::vector<Heir>> heirs_of_taps(std::span<const int64_t> window, int64_t taps) {
  std::vector<std::vector<Heir>> all;
  for (int64_t tap = 0; tap < taps; ++tap) {
    std::vector<Heir> heirs = {{tap, -1}};
    int64_t stride = 1;
    for (size_t axis = window.size(); axis-- > 0; stride *= window[axis]) {
      if (tap / stride % window[axis] + 1 == window[axis]) continue;
      for (const Heir& heir : std::vector(heirs)) {
        heirs.push_back({heir.tap + stride, -kCorrelation * heir.share});
      }
    }
    all.emplace_back(heirs.begin() + 1, heirs.end());
  }
  return all;
}

float sum_with_sign(std::span<const float> row, const ColumnSet& set, float sign) {
  float sum = 0;
  for (const int64_t k : set) sum += std::max(row[k] * sign, 0.0F);
  return sum;
}

// Where rounding has taken a sum over the limit, the codes that gained the most give one back.
void limit_sum(std::span<float> codes, std::span<const float> exact, const ColumnSet& set,
               float sign) {
  const auto gain = [&](int64_t k) {
    return codes[k] * sign > 0 ? (codes[k] - exact[k]) * sign : -kLargestSum;
  };
  while (sum_with_sign(codes, set, sign) > kLargestSum) {
    codes[*std::max_element(set.begin(), set.end(),
                            [&](int64_t j, int64_t k) { return gain(j) < gain(k); })] -= sign;
  }
}

class RowRounder {
 public:
  RowRounder(const Constant& weight, int run)
      : channels_(weight.shape.back()),
        taps_(weight.element_count() / weight.shape[0] / channels_),
        sets_(column_sets(channels_, run)),
        heirs_(heirs_of_taps({weight.shape.begin() + 1, weight.shape.end() - 1}, taps_)) {}

  // Turns `row` into multiples of the scale that this gives, and rounds those into `codes`.
  float round(std::span<float> row, std::span<float> codes) const {
    const float scale = scale_for(row);
    const float per_step = std::isnormal(scale) ? 1 / scale : 0;
    for (float& x : row) x *= per_step;
    std::vector<float> wanted(row.begin(), row.end());
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const std::span<float> exact = part(wanted, tap);
      const std::span<float> rounded = part(codes, tap);
      round_tap(exact, rounded);
      for (const Heir& heir : heirs_[tap]) {
        const std::span<float> later = part(wanted, heir.tap);
        for (int64_t c = 0; c < channels_; ++c) later[c] += heir.share * (exact[c] - rounded[c]);
      }
    }
    return scale;
  }

 private:
  std::span<float> part(std::span<float> row, int64_t tap) const {
    return row.subspan(tap * channels_, channels_);
  }

  float scale_for(std::span<float> row) const {
    float scale = 0;
    for (const float x : row) scale = std::max(scale, std::abs(x) / kLargestCode);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (const ColumnSet& set : sets_) {
        for (const float sign : {1.0F, -1.0F}) {
          scale = std::max(scale, sum_with_sign(part(row, tap), set, sign) / kLargestSum);
        }
      }
    }
    return scale;
  }

  void round_tap(std::span<const float> exact, std::span<float> codes) const {
    for (int64_t c = 0; c < channels_; ++c) {
      codes[c] = std::rint(std::max(-kLargestCode, std::min(kLargestCode, exact[c])));
    }
    for (const ColumnSet& set : sets_) {
      for (const float sign : {1.0F, -1.0F}) limit_sum(codes, exact, set, sign);
    }
  }

  int64_t channels_;
  int64_t taps_;
  std::vector<ColumnSet> sets_;
  std::vector<std::vector<Heir>> heirs_;
};

// A value for each channel, or one for all, or none for zeros, repeated along a row.
std::vector<float> tiled(std::span<const float> values, int64_t length) {
  std::vector<float> row(length);
  for (size_t k = 0; !values.empty() && k < row.size(); ++k) row[k] = values[k % values.size()];
  return row;
}

}  // namespace

IntegerWeight round_by_rows(const Constant& weight, const Coding& input,
                            std::span<const float> mean, int run) {
  const int64_t rows = weight.shape[0];
  const int64_t length = weight.element_count() / rows;
  const std::vector<float> steps = tiled(input.step, length);
  const std::vector<float> zeros = tiled(input.zero, length);
  std::vector<float> centers = tiled(mean, length);  // in steps from zero
  for (int64_t k = 0; k < length; ++k) centers[k] /= steps[k];

  const auto codes = allocate_constant(DType::kInt8, weight.shape);
  std::vector<float> scales(rows);
  std::vector<float> shifts(rows);
  std::vector<float> row(length);
  std::vector<float> rounded(length);
  const RowRounder rounder(weight, run);
  for (int64_t n = 0; n < rows; ++n) {
    read_row(weight, n, row);
    for (int64_t k = 0; k < length; ++k) row[k] *= steps[k];
    scales[n] = rounder.round(row, rounded);
    auto* row_codes = reinterpret_cast<int8_t*>(codes->storage.get()) + n * length;
    double shift = 0;
    for (int64_t k = 0; k < length; ++k) {
      row_codes[k] = static_cast<int8_t>(rounded[k]);
      shift += double{row[k] - rounded[k]} * centers[k] - double{rounded[k]} * zeros[k];
    }
    shifts[n] = static_cast<float>(shift * scales[n]);
  }
  return {codes, copy_constant(DType::kFloat32, {rows}, scales.data()),
          copy_constant(DType::kFloat32, {rows}, shifts.data())};
}

}  // namespace ingot
