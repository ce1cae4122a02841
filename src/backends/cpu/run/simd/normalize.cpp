// Softmax and norms, a row at a time.
#include "backends/cpu/run/row_functions.h"
#include "backends/cpu/run/simd/reductions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// Sums short pieces in floats and those in a double, so the error does not grow with the length.
template <typename Term>
HWY_INLINE double sum_row(const float* row, int64_t count, const Term& term) {
  constexpr int64_t kPiece = 1024;
  double total = 0;
  for (int64_t done = 0; done < count; done += kPiece) {
    total += reduce_row<Sum>(row + done, HWY_MIN(kPiece, count - done), term);
  }
  return total;
}

// Sets `result` to `function` of the same vector of each of `rows`.
template <typename Function, typename... Pointers>
HWY_INLINE void map_row(float* result, int64_t count, const Function& function, Pointers... rows) {
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes)
    store(function(load(rows + done)...), result + done);
  if (const int64_t rest = count - done; rest > 0) {
    store_first(function(load_first(rows + done, rest)...), result + done, rest);
  }
}

HWY_INLINE void softmax(const float* x, int64_t count, SoftmaxOptions options, float* y) {
  const float largest = reduce_row<Maximum>(x, count, Itself());
  if (options.zero_empty_rows && largest == -kInfinity) {
    return map_row(y, count, [] { return splat(0); });
  }
  const Floats peak = splat(largest);
  const auto exponential = [&](Floats value) { return exp_bounded(value - peak); };
  if (options.is_log) {
    const Floats log_sum = splat(static_cast<float>(__builtin_log(sum_row(x, count, exponential))));
    return map_row(
        y, count, [&](Floats value) { return value - peak - log_sum; }, x);
  }
  map_row(y, count, exponential, x);
  const Floats scale = splat(1 / static_cast<float>(sum_row(y, count, Itself())));
  map_row(
      y, count, [&](Floats value) { return value * scale; }, y);
}

// The variance comes from a second pass, as one pass loses it when the mean is large.
HWY_INLINE void norm(const float* x, int64_t count, const NormOptions& options, float* y) {
  const double share = 1 / static_cast<double>(count);
  const Floats mean =
      splat(options.is_centered ? static_cast<float>(sum_row(x, count, Itself()) * share) : 0);
  const double squares =
      sum_row(x, count, [&](Floats value) { return (value - mean) * (value - mean); });
  const Floats scale =
      splat(1 / __builtin_sqrtf(static_cast<float>(squares * share + options.epsilon)));
  const auto normalized = [&](Floats value, Floats weight, Floats bias) {
    return hn::MulAdd((value - mean) * scale, weight, bias);
  };
  map_row(y, count, normalized, x, options.weight, options.bias);
}

}  // namespace

[[gnu::flatten]] void softmax_rows(const FloatBlock& x, const SoftmaxOptions& options, float* y,
                                   int64_t y_pitch) {
  for (int64_t row = 0; row < x.rows; ++row) {
    softmax(x.data + row * x.pitch, x.columns, options, y + row * y_pitch);
  }
}

[[gnu::flatten]] void norm_rows(const FloatBlock& x, const NormOptions& options, float* y,
                                int64_t y_pitch) {
  for (int64_t row = 0; row < x.rows; ++row) {
    norm(x.data + row * x.pitch, x.columns, options, y + row * y_pitch);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
