// Gives each row of an integer product's weight one scale.
#include <algorithm>
#include <cmath>

#include "compiler/quantize/rounding.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

constexpr float kLargestCode = 127;
constexpr float kLargestSum = 128;

// The columns of a row whose codes a kernel adds in 16 bits.
using ColumnSet = std::vector<int64_t>;

std::vector<ColumnSet> column_sets(int64_t length, int64_t channels, int run) {
  std::vector<ColumnSet> sets;
  for (int64_t tap = 0; run > 0 && tap < length; tap += channels) {
    for (int64_t first = 0; first < channels; first += run) {
      const size_t even = sets.size();
      sets.resize(even + 2);
      for (int64_t k = first; k < std::min(first + run, channels); ++k) {
        sets[even + k % 4 / 2].push_back(tap + k);
      }
    }
  }
  return sets;
}

float sum_with_sign(std::span<const float> row, const ColumnSet& set, float sign) {
  float sum = 0;
  for (const int64_t k : set) sum += std::max(row[k] * sign, 0.0F);
  return sum;
}

float scale_for(std::span<const float> row, const std::vector<ColumnSet>& sets) {
  float scale = 0;
  for (const float x : row) scale = std::max(scale, std::abs(x) / kLargestCode);
  for (const ColumnSet& set : sets) {
    const float sum = std::max(sum_with_sign(row, set, 1), sum_with_sign(row, set, -1));
    scale = std::max(scale, sum / kLargestSum);
  }
  return scale;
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

// Turns `row` into multiples of the scale that this gives, and rounds those into `codes`.
float round_row(std::span<float> row, std::span<float> codes, const std::vector<ColumnSet>& sets) {
  const float scale = scale_for(row, sets);
  const float per_step = std::isnormal(scale) ? 1 / scale : 0;
  for (size_t k = 0; k < row.size(); ++k) {
    row[k] *= per_step;
    codes[k] = std::rint(std::min(kLargestCode, row[k]));
  }
  for (const ColumnSet& set : sets) {
    for (const float sign : {1.0F, -1.0F}) limit_sum(codes, row, set, sign);
  }
  return scale;
}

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
  const std::vector<ColumnSet> sets = column_sets(length, weight.shape.back(), run);
  for (int64_t n = 0; n < rows; ++n) {
    read_row(weight, n, row);
    for (int64_t k = 0; k < length; ++k) row[k] *= steps[k];
    scales[n] = round_row(row, rounded, sets);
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
