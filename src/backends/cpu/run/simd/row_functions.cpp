#include "backends/cpu/run/row_functions.h"

#include "backends/cpu/run/simd/halves.h"
#include "backends/cpu/run/simd/reductions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

template <typename Op, typename Format>
void reduce_window(const PoolWindow& window, int64_t channels, float scale, float* results) {
  const auto* first = static_cast<const typename Format::Element*>(window.first);
  const Floats factor = splat(scale);
  for (; channels >= 4 * kLanes; channels -= 4 * kLanes) {
    Floats a = splat(Op::kIdentity);
    Floats b = a;
    Floats c = a;
    Floats d = a;
    for_each_tap(window, [&](int64_t tap) {
      a = Op::combine(a, Format::read(first + tap));
      b = Op::combine(b, Format::read(first + tap + kLanes));
      c = Op::combine(c, Format::read(first + tap + 2 * kLanes));
      d = Op::combine(d, Format::read(first + tap + 3 * kLanes));
    });
    store(a * factor, results);
    store(b * factor, results + kLanes);
    store(c * factor, results + 2 * kLanes);
    store(d * factor, results + 3 * kLanes);
    first += 4 * kLanes;
    results += 4 * kLanes;
  }
  for (; channels > 0; channels -= kLanes, first += kLanes, results += kLanes) {
    const int64_t count = HWY_MIN(channels, kLanes);
    Floats total = splat(Op::kIdentity);
    for_each_tap(window, [&](int64_t tap) {
      total = Op::combine(total, count == kLanes ? Format::read(first + tap)
                                                 : read_first<Format>(first + tap, count));
    });
    store_first(total * factor, results, count);
  }
}

template <typename Body>
void with_op(Reduction reduction, const Body& body) {
  switch (reduction) {
    case Reduction::kProduct: return body(Product());
    case Reduction::kMax: return body(Maximum());
    case Reduction::kMin: return body(Minimum());
    default: return body(Sum());
  }
}

template <typename Format>
void pool(Reduction reduction, const PoolWindow& window, int64_t channels, float* results) {
  if (reduction == Reduction::kMax) {
    return reduce_window<Maximum, Format>(window, channels, 1, results);
  }
  const auto taps = static_cast<float>(window.counts[0] * window.counts[1] * window.counts[2]);
  reduce_window<Sum, Format>(window, channels, reduction == Reduction::kMean ? 1 / taps : 1,
                             results);
}

template <int Rows>
HWY_INLINE void dot(const float* x, int64_t pitch, const float* vector, int64_t count,
                    float* results) {
  Floats sums[Rows];
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) sums[row] = splat(0);
  const auto accumulate = [&](const auto& read) {
    const Floats factor = read(vector);
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      sums[row] = hn::MulAdd(read(x + row * pitch), factor, sums[row]);
    }
  };
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    accumulate([&](const float* row) { return load(row + done); });
  }
  if (done < count) {
    accumulate([&](const float* row) { return load_first(row + done, count - done); });
  }
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) results[row] = combine_lanes<Sum>(sums[row]);
}

}  // namespace

void reduce_rows(Reduction reduction, const FloatBlock& x, float* results) {
  with_op(reduction, [&]<typename Op>(Op) {
    for (int64_t row = 0; row < x.rows; ++row) {
      results[row] = reduce_row<Op>(x.data + row * x.pitch, x.columns, Itself());
    }
  });
}

void reduce_columns(Reduction reduction, const FloatBlock& x, float* results) {
  const PoolWindow window{x.data, {1, 1, x.rows}, {0, 0, x.pitch}};
  with_op(reduction, [&]<typename Op>(Op) {
    reduce_window<Op, Float32Format>(window, x.columns, 1, results);
  });
}

[[gnu::flatten]] void dot_rows(const FloatBlock& x, const float* vector, float* results) {
  constexpr int kTogether = 8;
  int64_t row = 0;
  for (; row + kTogether <= x.rows; row += kTogether) {
    dot<kTogether>(x.data + row * x.pitch, x.pitch, vector, x.columns, results + row);
  }
  for (; row < x.rows; ++row) dot<1>(x.data + row * x.pitch, 0, vector, x.columns, results + row);
}

void pool_pixel(Reduction reduction, DType dtype, const PoolWindow& window, int64_t channels,
                float* results) {
  switch (dtype) {
    case DType::kFloat16: return pool<Float16Format>(reduction, window, channels, results);
    case DType::kBFloat16: return pool<BFloat16Format>(reduction, window, channels, results);
    default: return pool<Float32Format>(reduction, window, channels, results);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
