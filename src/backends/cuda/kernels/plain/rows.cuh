// Softmax and norm over x(row, column). A team of threads holds each row in registers, kItems
// vectors to a thread, so that memory is read once. With kItems zero, each pass reads it again.
#pragma once

#include "plain/reducers.cuh"

template <int kTeam, int kThreads, int kItems, int kWidth>
struct RowShare : TeamPlace<kTeam, kThreads> {
  Index length;

  INGOT_DEVICE RowShare(Index rows, Index length)
      : TeamPlace<kTeam, kThreads>(rows), length(length) {}

  INGOT_DEVICE Index column_of(Index item) const { return (item * kTeam + this->member) * kWidth; }

  // A function from an item to `load(its column)`.
  template <typename Load>
  INGOT_DEVICE auto hold(Load load) const {
    if constexpr (kItems == 0) {
      return [=, *this](Index item) { return load(column_of(item)); };
    } else {
      Array<decltype(load(0)), kItems> held;
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        held.at[item] = load(at_most(column_of(item), length - kWidth));
      }
      return [held](Index item) { return held.at[item]; };
    }
  }

  template <typename Visit>
  INGOT_DEVICE void for_each_item(Visit visit) const {
    if constexpr (kItems == 0) {
#pragma unroll 4
      for (Index item = 0; column_of(item) < length; ++item) visit(item);
    } else {
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        if (column_of(item) < length) visit(item);
      }
    }
  }

  // Combines `term(value)` over the whole row.
  template <typename Reducer, typename Row, typename Term>
  INGOT_DEVICE auto reduce(const Row& values_of, Term term) const {
    auto state = Reducer::identity();
    for_each_item([&](Index item) {
      const auto values = values_of(item);
      auto part = term(values[0]);
#pragma unroll
      for (int lane = 1; lane < kWidth; ++lane) part = Reducer::combine(part, term(values[lane]));
      state = Reducer::combine(state, part);
    });
    return combine_in_team<Reducer, kTeam>(state);
  }
};

template <int kTeam, int kThreads, int kItems, bool kLog, bool kZeroEmptyRows, bool kIsHalf,
          typename X, typename Out>
INGOT_DEVICE void softmax(Index rows, Index length, X x, Out out) {
  using T = typename X::Value;
  const RowShare<kTeam, kThreads, kItems, X::kWidth> share(rows, length);
  start();
  const auto values_of = share.hold([&](Index column) { return x.load(share.row, column); });
  const auto operands_of = share.hold([&](Index column) { return out.fetch(share.row, column); });
  const T peak = share.template reduce<Max<T>>(values_of, [](T value) { return value; });
  const auto weight_of = [&](T value) -> T {
    return kIsHalf ? approximate_exp2((value - peak) * kLog2E) : exp(value - peak);
  };
  const T total = share.template reduce<Sum<T>>(values_of, weight_of);
  const T correction = kLog ? log(total) : 1 / total;
  const bool gives_zeros = kZeroEmptyRows && peak == lowest<T>();
  if (share.is_spare) return;
  share.for_each_item([&](Index item) {
    const auto values = values_of(item);
    T results[X::kWidth];
#pragma unroll
    for (int lane = 0; lane < X::kWidth; ++lane) {
      const T result =
          kLog ? values[lane] - peak - correction : weight_of(values[lane]) * correction;
      results[lane] = gives_zeros ? 0 : result;
    }
    out.store(results, operands_of(item), share.row, share.column_of(item));
  });
}

template <typename Weight, typename Bias>
struct Affine {
  Weight weight;
  Bias bias;
};

template <typename T>
struct Moments {
  T mean;
  T scale;
};

template <bool kCentered, typename T, typename Share, typename Row>
INGOT_DEVICE Moments<T> moments_of(const Share& share, const Row& values_of, T epsilon) {
  const T each = T{1} / share.length;
  T mean = 0;
  if constexpr (kCentered) {
    mean = share.template reduce<Sum<T>>(values_of, [](T value) { return value; }) * each;
  }
  const T squares = share.template reduce<Sum<T>>(
      values_of, [&](T value) { return (value - mean) * (value - mean); });
  return {mean, rsqrt(squares * each + epsilon)};
}

// A team takes kRows rows. With several, the epilogue's operands must be the same for all rows, and
// are loaded once. `others` get the result too, without `out`'s epilogue.
template <int kTeam, int kThreads, int kItems, int kRows, bool kCentered, bool kHasConstants,
          typename X, typename Weight, typename Bias, typename Out, typename... Others>
INGOT_DEVICE void normalize(Index rows, Index length, typename X::Value epsilon, X x, Weight weight,
                            Bias bias, Out out, Others... others) {
  using T = typename X::Value;
  using Stored = Affine<typename Weight::Stored, typename Bias::Stored>;
  const RowShare<kTeam, kThreads, kItems, X::kWidth> share((rows + kRows - 1) / kRows, length);
  const Index first = share.row * kRows;
  const auto affine_of = start_with<kHasConstants>([&] {
    return share.hold([=](Index column) { return Stored{weight.load(column), bias.load(column)}; });
  });
  const auto values_of = share.hold([&](Index column) {
    Array<typename X::Stored, kRows> values;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      values.at[r] = x.load(r == 0 ? first : at_most(first + r, rows - 1), column);
    }
    return values;
  });
  const auto operands_of = share.hold([&](Index column) { return out.fetch(first, column); });
  Moments<T> moments[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const auto row_of = [&](Index item) { return values_of(item).at[r]; };
    moments[r] = moments_of<kCentered>(share, row_of, epsilon);
  }
  if (share.is_spare) return;
  share.for_each_item([&](Index item) {
    const auto values = values_of(item);
    const Stored affine = affine_of(item);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (r > 0 && first + r >= rows) break;
      T results[X::kWidth];
#pragma unroll
      for (int lane = 0; lane < X::kWidth; ++lane) {
        const T normalized = (values.at[r][lane] - moments[r].mean) * moments[r].scale;
        results[lane] = normalized * affine.weight[lane] + affine.bias[lane];
      }
      (others.fetch_and_store(results, first + r, share.column_of(item)), ...);
      out.store(results, operands_of(item), first + r, share.column_of(item));
    }
  });
}
