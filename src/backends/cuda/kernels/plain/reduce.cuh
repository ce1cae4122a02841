// Reductions. The grid's second axis deals a long one out among kSplits blocks, each of which gives
// its own result, out(split, result). `count` is what a mean divides by.
#pragma once

#include "plain/reducers.cuh"

// Visits this thread's share of [0, length), with kBatch loads in flight.
template <int kStep, int kBatch, typename Load, typename Visit>
INGOT_DEVICE void visit_in_batches(Index first, Index length, Load load, Visit visit) {
  for (Index base = first; base < length; base += kStep * kBatch) {
    decltype(load(base)) loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      loaded[i] = load(base + i * kStep < length ? base + i * kStep : base);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (base + i * kStep < length) visit(loaded[i], base + i * kStep);
    }
  }
}

// For x(result, position), with vectors along the reduction.
template <typename Reducer, int kTeam, int kThreads, int kBatch, int kSplits, typename X,
          typename Out>
INGOT_DEVICE void reduce_rows(Index results, Index length, Index count, X x, Out out) {
  const TeamPlace<kTeam, kThreads> place(results);
  const int split = kSplits > 1 ? blockIdx.y : 0;
  start();
  const auto operands = out.fetch(split, place.row);
  auto state = Reducer::identity();
  visit_in_batches<kSplits * kTeam * X::kWidth, kBatch>(
      (split * kTeam + place.member) * X::kWidth, length,
      [&](Index position) { return x.load(place.row, position); },
      [&](const auto& values, Index position) {
#pragma unroll
        for (int lane = 0; lane < X::kWidth; ++lane) {
          state = Reducer::combine(state, Reducer::lift(values[lane], position + lane));
        }
      });
  const decltype(Reducer::finish(state, count)) result[] = {
      Reducer::finish(combine_in_team<Reducer, kTeam>(state), count)};
  if (place.member == 0 && !place.is_spare) out.store(result, operands, split, place.row);
}

// Ends an arg-reduction that was split. A warp chooses among the positions found(split, result).
template <typename Reducer, int kSplits, typename X, typename Found, typename Out>
INGOT_DEVICE void choose_position(Index length, X x, Found found, Out out) {
  const Index result = blockIdx.x;
  start();
  auto state = Reducer::identity();
  for (int split = threadIdx.x; split < kSplits; split += 32) {
    const Index position = found.get(split, result);
    // A split with no elements gives a position past the end.
    if (position < length) {
      state = Reducer::combine(state, Reducer::lift(x.get(result, position), position));
    }
  }
  const int64 best[] = {combine_in_warp<Reducer, 1, 32>(state).position};
  if (threadIdx.x == 0) out.fetch_and_store(best, 0, result);
}

// Over the threads of a block that are a multiple of kAcross apart. The first kAcross get results.
template <typename Reducer, int kAcross, int kThreads, int kWidth>
INGOT_DEVICE void combine_columns(typename Reducer::State (&states)[kWidth]) {
  constexpr int kSliceThreads = kAcross < 32 ? 32 : kAcross;
  constexpr int kSlices = kThreads / kSliceThreads;
#pragma unroll
  for (auto& state : states) state = combine_in_warp<Reducer, kAcross, 32>(state);
  if constexpr (kSlices > 1) {
    __shared__ typename Reducer::State of_slice[kSlices][kWidth][kAcross];
    const int column = threadIdx.x % kSliceThreads;
    if (column < kAcross) {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        of_slice[threadIdx.x / kSliceThreads][lane][column] = states[lane];
      }
    }
    __syncthreads();
    if (threadIdx.x >= kAcross) return;
#pragma unroll 4
    for (int slice = 1; slice < kSlices; ++slice) {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        states[lane] = Reducer::combine(states[lane], of_slice[slice][lane][column]);
      }
    }
  }
}

// For x(position, result), with vectors along the results.
template <typename Reducer, int kTeam, int kThreads, int kBatch, int kSplits, typename X,
          typename Out>
INGOT_DEVICE void reduce_columns(Index results, Index length, Index count, X x, Out out) {
  constexpr int kWidth = X::kWidth;
  constexpr int kAcross = kThreads / kTeam;
  const int split = kSplits > 1 ? blockIdx.y : 0;
  const Index wanted = (static_cast<Index>(blockIdx.x) * kAcross + threadIdx.x % kAcross) * kWidth;
  const Index column = at_most(wanted, results - kWidth);
  start();
  const auto operands = out.fetch(split, column);
  typename Reducer::State states[kWidth];
#pragma unroll
  for (auto& state : states) state = Reducer::identity();
  visit_in_batches<kSplits * kTeam, kBatch>(
      split * kTeam + threadIdx.x / kAcross, length,
      [&](Index position) { return x.load(position, column); },
      [&](const auto& values, Index position) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
          states[lane] = Reducer::combine(states[lane], Reducer::lift(values[lane], position));
        }
      });
  combine_columns<Reducer, kAcross, kThreads>(states);
  if (threadIdx.x >= kAcross || wanted >= results) return;
  decltype(Reducer::finish(states[0], count)) values[kWidth];
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) values[lane] = Reducer::finish(states[lane], count);
  out.store(values, operands, split, column);
}
