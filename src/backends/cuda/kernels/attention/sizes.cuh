// What the attention kernels share. Operands are indexed as (batch, head, position, column).
#pragma once

#include "plain/access.cuh"

struct AttentionSizes {
  Index batches, heads, heads_per_group, queries, keys, depth, value_depth;
};

struct NoMask {
  using Value = void;
};

template <typename T, typename Mask, typename... Indices>
INGOT_DEVICE T masked(T score, Mask mask, Indices... at) {
  if constexpr (kIsSame<Mask, NoMask>) {
    return score;
  } else if constexpr (kIsSame<typename Mask::Value, bool>) {
    return mask.get(at...) ? score : -infinity();
  } else {
    return score + mask.get(at...);
  }
}

// The highest score that a query has met, against which its weights are measured.
template <typename T>
struct RowPeak {
  T peak = -infinity();

  INGOT_DEVICE T weight_of(T score) const { return exp(score - (peak == -infinity() ? 0 : peak)); }

  // Gives what earlier sums must be multiplied by.
  INGOT_DEVICE T raise(T top) {
    const T before = peak;
    peak = scalar::max(peak, top);
    return weight_of(before);
  }
};
