// Kernels in which each result is found on its own: map, iota, pad and gather.
#pragma once

#include "plain/access.cuh"

// Stores `produce(i)`, a vector of values, at each flat index i that starts a vector.
template <int kThreads, int kRepeats, typename Out, typename Produce>
INGOT_DEVICE void each_vector(Index count, Out out, Produce produce) {
  constexpr int kStep = kThreads * Out::kWidth;
  const Index first = static_cast<Index>(blockIdx.x) * kRepeats * kStep +
                      static_cast<int>(threadIdx.x) * Out::kWidth;
  start();
  if (first >= count) return;
  typename Out::Operands operands[kRepeats];
  decltype(produce(first)) values[kRepeats];
#pragma unroll
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const Index i = first + repeat * kStep < count ? first + repeat * kStep : first;
    operands[repeat] = out.fetch(i);
    values[repeat] = produce(i);
  }
#pragma unroll
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const Index i = first + repeat * kStep;
    if (i < count) out.store(values[repeat], operands[repeat], i);
  }
}

// A map whose operand x(batch, column, row) runs along rows, while out(batch, row, column) runs
// along columns. Each thread turns a small tile round in its registers, and a warp covers whole
// memory sectors in both directions.
template <int kThreadsDown, int kThreadsAcross, typename X, typename Out>
INGOT_DEVICE void transposing_map(Index rows, Index columns, X x, Out out) {
  Index batch = blockIdx.x;
  const Index across = take_coordinate(batch, divide_up(columns, kThreadsAcross * Out::kWidth));
  const Index down = take_coordinate(batch, divide_up(rows, kThreadsDown * X::kWidth));
  const Index column = (across * kThreadsAcross + threadIdx.x % kThreadsAcross) * Out::kWidth;
  const Index row = (down * kThreadsDown + threadIdx.x / kThreadsAcross) * X::kWidth;
  start();
  if (row >= rows || column >= columns) return;
  typename X::Stored tile[Out::kWidth];
  typename Out::Operands operands[X::kWidth];
#pragma unroll
  for (int j = 0; j < Out::kWidth; ++j) tile[j] = x.load(batch, column + j, row);
#pragma unroll
  for (int i = 0; i < X::kWidth; ++i) operands[i] = out.fetch(batch, row + i, column);
#pragma unroll
  for (int i = 0; i < X::kWidth; ++i) {
    Lanes<typename X::Value, Out::kWidth> values;
#pragma unroll
    for (int j = 0; j < Out::kWidth; ++j) values.at[j] = tile[j][i];
    out.store(values, operands[i], batch, row + i, column);
  }
}

// Loaded elements, of which some stand for padding. Choosing late lets the loads overlap.
template <typename X, int kParts>
struct Padded {
  typename X::Stored parts[kParts];
  bool is_inside[kParts];
  typename X::Value fill;

  INGOT_DEVICE typename X::Value operator[](int lane) const {
    const int part = lane / X::kWidth;
    return is_inside[part] ? parts[part][lane % X::kWidth] : fill;
  }
};

// kWidth elements of x(outer..., column) from `column` on, where x has `columns` of them.
template <int kWidth, typename X, typename... Outer>
INGOT_DEVICE auto load_padded(X x, typename X::Value fill, bool outer_is_inside, Index column,
                              Index columns, Outer... outer) {
  Padded<X, kWidth / X::kWidth> result;
  result.fill = fill;
#pragma unroll
  for (int part = 0; part < kWidth / X::kWidth; ++part) {
    const Index at = column + part * X::kWidth;
    result.is_inside[part] = outer_is_inside && is_within(at, columns);
    result.parts[part] = x.load_or_zero(result.is_inside[part], outer..., at);
  }
  return result;
}

// An index from user data, made safe for an axis that is not empty.
template <bool kWrapNegative>
INGOT_DEVICE Index checked_index(int64 index, Index size, unsigned* error_word) {
  if (kWrapNegative && index < 0) index += size;
  if (index >= 0 && index < size) return index;
  atomicOr(error_word, kIndexOutOfRange);
  return index < 0 ? 0 : size - 1;
}
