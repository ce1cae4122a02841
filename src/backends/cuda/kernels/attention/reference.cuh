// Attention in any float dtype and at any head size, which the faster kernels are checked against.
// A warp takes one query and up to 32 * kItems of its results, and goes through 32 keys at a time.
#pragma once

#include "attention/sizes.cuh"
#include "plain/reducers.cuh"

template <int kThreads, int kItems, bool kCausal, typename Q, typename K, typename V, typename Y,
          typename Mask>
INGOT_DEVICE void attend(AttentionSizes sizes, typename Q::Value scale, Q q, K k, V v, Y y,
                         Mask mask) {
  using T = typename Q::Value;
  const int lane = threadIdx.x % 32;
  Index batch = static_cast<Index>(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32;
  const Index first =
      take_coordinate(batch, divide_up(sizes.value_depth, 32 * kItems)) * 32 * kItems + lane;
  const Index query = take_coordinate(batch, sizes.queries);
  const Index head = take_coordinate(batch, sizes.heads);
  const Index group = quotient(head, sizes.heads_per_group);
  start();
  if (batch >= sizes.batches) return;
  const KeyRange seen = keys_seen<1>(mask, sizes, batch, query,
                                     kCausal ? at_most(query + 1, sizes.keys) : sizes.keys);
  const Index keys = seen.end;

  const auto score_of = [&](Index key) {
    T sum = 0;
#pragma unroll 4
    for (Index d = 0; d < sizes.depth; d += Q::kWidth) {
      const auto q_values = q.load(batch, head, query, d);
      const auto k_values = k.load(batch, group, key, d);
#pragma unroll
      for (int i = 0; i < Q::kWidth; ++i) sum += q_values[i] * k_values[i];
    }
    return masked(sum * scale, mask, batch, head, query, key);
  };
  RowPeak<T> peak;
  T total = 0;
  T sums[kItems] = {};
  for (Index base = seen.first; base < keys; base += 32) {
    const T score = base + lane < keys ? score_of(base + lane) : lowest<T>();
    const T decay = peak.raise(combine_in_team<Max<T>, 32>(score));
    const T weight = peak.weight_of(score);
    total = total * decay + combine_in_team<Sum<T>, 32>(weight);
#pragma unroll
    for (T& sum : sums) sum *= decay;
    const int count = at_most(keys - base, 32);
#pragma unroll 4
    for (int j = 0; j < count; ++j) {
      const T share = __shfl_sync(kWholeWarp, weight, j);
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        const Index e = at_most(first + 32 * item, sizes.value_depth - 1);
        sums[item] += share * v.get(batch, group, base + j, e);
      }
    }
  }
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const Index e = first + 32 * item;
    const T result = total == 0 ? 0 : sums[item] / total;
    if (e < sizes.value_depth) y.fetch_and_store(&result, batch, head, query, e);
  }
}
