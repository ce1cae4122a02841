// Inclusive scans of x(row, position).
#pragma once

#include "plain/reducers.cuh"

template <typename T>
struct Prefix {
  T before;  // of the earlier members
  T total;   // of the team
};

// A team is one thread, one warp or the whole block.
template <typename Reducer, int kTeam, typename T>
INGOT_DEVICE Prefix<T> scan_team(T own) {
  if constexpr (kTeam == 1) return {Reducer::identity(), own};
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, +own, distance);
    if (lane >= distance) own = Reducer::combine(earlier, own);
  }
  const T previous = __shfl_up_sync(kWholeWarp, +own, 1);
  Prefix<T> prefix = {lane == 0 ? Reducer::identity() : previous,
                      static_cast<T>(__shfl_sync(kWholeWarp, +own, 31))};
  if constexpr (kTeam > 32) {
    __shared__ T of_warp[kTeam / 32];
    if (lane == 0) of_warp[threadIdx.x / 32] = prefix.total;
    __syncthreads();
    prefix.total = Reducer::identity();
    for (int warp = 0; warp < kTeam / 32; ++warp) {
      if (warp == threadIdx.x / 32) prefix.before = Reducer::combine(prefix.total, prefix.before);
      prefix.total = Reducer::combine(prefix.total, of_warp[warp]);
    }
    __syncthreads();
  }
  return prefix;
}

template <typename Reducer, int kTeam, int kThreads, typename X, typename Y>
INGOT_DEVICE void scan(Index rows, Index length, X x, Y y) {
  using T = typename X::Value;
  constexpr int kItems = 4;
  const TeamPlace<kTeam, kThreads> place(rows);
  start();
  T carry = Reducer::identity();
  for (Index base = 0; base < length; base += kTeam * kItems) {
    const Index first = base + place.member * kItems;
    T items[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) items[i] = x.get(place.row, at_most(first + i, length - 1));
#pragma unroll
    for (int i = 1; i < kItems; ++i) items[i] = Reducer::combine(items[i - 1], items[i]);
    const Prefix<T> prefix = scan_team<Reducer, kTeam>(items[kItems - 1]);
    const T before = Reducer::combine(carry, prefix.before);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i < length && !place.is_spare) {
        y.set(Reducer::combine(before, items[i]), place.row, first + i);
      }
    }
    carry = Reducer::combine(carry, prefix.total);
  }
}
