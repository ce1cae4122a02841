// What the attention kernels share. Operands are indexed as (batch, head, position, column).
#pragma once

#include "plain/reducers.cuh"

struct AttentionSizes {
  Index batches, heads, heads_per_group, queries, keys, depth, value_depth;
};

struct NoMask {
  using Value = void;
};

struct KeyRange {
  Index first, end;
};

// The mask of ranged attention. Kernels visit only the keys that it lets some query see.
template <typename First, typename End>
struct KeyRanges {
  using Value = bool;

  First first;
  End end;
  Index keys;

  INGOT_DEVICE KeyRange of(Index batch, Index query) const {
    const auto cut = [&](int64 bound) -> Index {
      return bound < 0 ? 0 : bound < keys ? bound : keys;
    };
    return {cut(first.get(batch, query)), cut(end.get(batch, query))};
  }

  INGOT_DEVICE bool get(Index batch, Index /*head*/, Index query, Index key) const {
    const KeyRange range = of(batch, query);
    return key >= range.first && key < range.end;
  }
};

template <typename First, typename End>
INGOT_DEVICE auto key_ranges(First first, End end, Index keys) {
  return KeyRanges<First, End>{first, end, keys};
}

// The keys before `end` that any of kCount queries may see. With several, the whole warp comes
// here.
template <int kCount, typename Mask>
INGOT_DEVICE KeyRange keys_seen(Mask, const AttentionSizes&, Index, Index, Index end) {
  return {0, end};
}

template <int kCount, typename First, typename End>
INGOT_DEVICE KeyRange keys_seen(KeyRanges<First, End> mask, const AttentionSizes& sizes,
                                Index batch, Index first_query, Index end) {
  if constexpr (kCount == 1) return mask.of(batch, first_query);
  KeyRange all = {end, 0};
  for (int i = threadIdx.x % 32; i < kCount; i += 32) {
    const KeyRange own = mask.of(batch, at_most(first_query + i, sizes.queries - 1));
    if (own.first < own.end) all = {min(all.first, own.first), max(all.end, own.end)};
  }
  return {combine_in_warp<Min<Index>, 1, 32>(all.first),
          combine_in_warp<Max<Index>, 1, 32>(all.end)};
}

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
