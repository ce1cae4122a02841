// Softmax and norms. Each pass goes over several rows before the next begins, so that short rows do
// not wait on their own sums.
#include "backends/cpu/run/row_functions.h"
#include "backends/cpu/run/simd/reductions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int64_t kRowsTogether = 16;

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

// Sets y to the exponentials of x less its peak.
HWY_INLINE void exponentials(const float* x, int64_t count, float largest, float* y) {
  const auto exponential = [peak = splat(largest)](Floats value) {
    return exp_bounded(value - peak);
  };
  for (; count >= 4 * kLanes; count -= 4 * kLanes, x += 4 * kLanes, y += 4 * kLanes) {
    const Floats a = exponential(load(x));
    const Floats b = exponential(load(x + kLanes));
    const Floats c = exponential(load(x + 2 * kLanes));
    const Floats d = exponential(load(x + 3 * kLanes));
    store(a, y);
    store(b, y + kLanes);
    store(c, y + 2 * kLanes);
    store(d, y + 3 * kLanes);
  }
  map_row(y, count, exponential, x);
}

HWY_INLINE void log_softmax(const float* x, int64_t count, float largest, float* y) {
  const Floats peak = splat(largest);
  const double sum = sum_row(x, count, [&](Floats value) { return exp_bounded(value - peak); });
  const Floats log_sum = splat(static_cast<float>(__builtin_log(sum)));
  map_row(
      y, count, [&](Floats value) { return value - peak - log_sum; }, x);
}

[[gnu::flatten]] void softmax(FloatBlock x, SoftmaxOptions options, float* y, int64_t y_pitch) {
  float peaks[kRowsTogether];
  float scales[kRowsTogether];
  const int64_t count = x.columns;
  for (int row = 0; row < x.rows; ++row) {
    peaks[row] = reduce_row<Maximum>(x.data + row * x.pitch, count, Itself());
  }
  for (int row = 0; row < x.rows && options.is_log; ++row) {
    log_softmax(x.data + row * x.pitch, count, peaks[row], y + row * y_pitch);
  }
  if (!options.is_log) {
    for (int row = 0; row < x.rows; ++row) {
      exponentials(x.data + row * x.pitch, count, peaks[row], y + row * y_pitch);
    }
    for (int row = 0; row < x.rows; ++row) {
      scales[row] = 1 / static_cast<float>(sum_row(y + row * y_pitch, count, Itself()));
    }
    for (int row = 0; row < x.rows; ++row) {
      const auto scaled = [scale = splat(scales[row])](Floats value) { return value * scale; };
      map_row(y + row * y_pitch, count, scaled, y + row * y_pitch);
    }
  }
  for (int row = 0; row < x.rows && options.zero_empty_rows; ++row) {
    if (peaks[row] == -kInfinity) std::memset(y + row * y_pitch, 0, count * sizeof(float));
  }
}

// The variance comes from a second pass, as one pass loses it when the mean is large.
[[gnu::flatten]] void norm(FloatBlock x, NormOptions options, float* y, int64_t y_pitch) {
  float means[kRowsTogether] = {};
  float scales[kRowsTogether];
  const double share = 1 / static_cast<double>(x.columns);
  for (int row = 0; row < x.rows && options.is_centered; ++row) {
    means[row] = static_cast<float>(sum_row(x.data + row * x.pitch, x.columns, Itself()) * share);
  }
  for (int row = 0; row < x.rows; ++row) {
    const auto squared = [mean = splat(means[row])](Floats v) { return (v - mean) * (v - mean); };
    const double variance = sum_row(x.data + row * x.pitch, x.columns, squared) * share;
    scales[row] = 1 / __builtin_sqrtf(static_cast<float>(variance + options.epsilon));
  }
  for (int row = 0; row < x.rows; ++row) {
    const Floats mean = splat(means[row]);
    const Floats scale = splat(scales[row]);
    const auto normalized = [&](Floats value, Floats weight, Floats bias) {
      return hn::MulAdd((value - mean) * scale, weight, bias);
    };
    map_row(y + row * y_pitch, x.columns, normalized, x.data + row * x.pitch, options.weight,
            options.bias);
  }
}

FloatBlock rows_from(const FloatBlock& x, int64_t row) {
  return {x.data + row * x.pitch, x.pitch, HWY_MIN(kRowsTogether, x.rows - row), x.columns};
}

}  // namespace

void softmax_rows(const FloatBlock& x, const SoftmaxOptions& options, float* y, int64_t y_pitch) {
  for (int64_t row = 0; row < x.rows; row += kRowsTogether) {
    softmax(rows_from(x, row), options, y + row * y_pitch, y_pitch);
  }
}

void norm_rows(const FloatBlock& x, const NormOptions& options, float* y, int64_t y_pitch) {
  for (int64_t row = 0; row < x.rows; row += kRowsTogether) {
    norm(rows_from(x, row), options, y + row * y_pitch, y_pitch);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
