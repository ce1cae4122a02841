// Scatter without atomics: of the updates that share a target, the first one's threads apply all,
// in order. data(offset, column) is changed by updates(update, column).
#pragma once

#include "plain/elementwise.cuh"
#include "plain/reducers.cuh"

// Positions in a cache usually are. The whole block comes here.
template <int kThreads, typename TargetOf>
INGOT_DEVICE bool are_ascending(Index entries, TargetOf target_of) {
  bool ascend = true;
  for (Index entry = threadIdx.x + 1; entry < entries; entry += kThreads) {
    ascend &= target_of(entry - 1) <= target_of(entry);
  }
  return __syncthreads_and(ascend) != 0;
}

// Entry e sends update `update_of(e)` to offset `target_of(e)`. With kIsSorted, entries with equal
// targets are neighbours; otherwise each may have to look through all the others.
template <typename Reducer, int kThreads, bool kIsSorted, typename Data, typename Updates,
          typename TargetOf, typename UpdateOf>
INGOT_DEVICE void scatter(Index entries, Index columns, bool has_data, Data data, Updates updates,
                          TargetOf target_of, UpdateOf update_of) {
  constexpr int kWidth = Data::kWidth;
  Index entry = thread_number<kThreads>();
  const Index column = take_coordinate(entry, columns / kWidth) * kWidth;
  start();
  const bool is_sorted = kIsSorted || entries < 2 || are_ascending<kThreads>(entries, target_of);
  if (entry >= entries) return;
  const Index target = target_of(entry);
  if (!has_data) return;
  for (Index earlier = entry - 1; earlier >= 0; --earlier) {
    if (target_of(earlier) == target) return;
    if (is_sorted) break;
  }
  const auto before = data.load(target, column);
  Lanes<typename Data::Value, kWidth> values;
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) values.at[lane] = before[lane];
  for (Index later = entry; later < entries; ++later) {
    if (later != entry && target_of(later) != target) {
      if (is_sorted) break;
      continue;
    }
    const auto update = updates.load(update_of(later), column);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      values.at[lane] = Reducer::combine(values.at[lane], update[lane]);
    }
  }
  data.store(values, target, column);
}
