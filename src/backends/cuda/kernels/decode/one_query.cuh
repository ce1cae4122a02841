// Attention for one query, which is all latency: the keys are divided among the blocks of a cluster
// and then among teams of lanes, so that most threads load just one batch.
//
// Config has kThreads, kHeads (of one group, that a block takes), kSplits (blocks in a cluster),
// kDepth (of keys and of values), kLanes (in a team; a power of two) and kBatch (keys that a team
// loads at once).
#pragma once

#include "attention/sizes.cuh"
#include "plain/cluster.cuh"
#include "plain/elementwise.cuh"
#include "plain/reducers.cuh"

// A lane holds this many columns of a key.
constexpr int kLaneColumns = 8;

// The key and value that this step adds to the caches, as functions of a flat index.
template <typename Key, typename Value, typename Position>
struct NewEntry {
  Key key;
  Value value;
  Position position;
};

template <typename Key, typename Value, typename Position>
INGOT_DEVICE auto new_entry(Key key, Value value, Position position) {
  return NewEntry<Key, Value, Position>{key, value, position};
}

struct NoEntry {};

// Scores are in units of log 2.
INGOT_DEVICE float share_below(float score, float peak) {
  return exp2f(score - (peak == -infinity() ? 0 : peak));
}

// A softmax's running sums for one head, over a lane's columns.
struct HeadSums {
  float peak = -infinity();
  float total = 0;
  float sums[kLaneColumns] = {};

  INGOT_DEVICE void raise(float top) {
    const float next = fmaxf(peak, top);
    const float decay = share_below(peak, next);
    peak = next;
    total *= decay;
#pragma unroll
    for (float& sum : sums) sum *= decay;
  }

  template <int kLanes>
  INGOT_DEVICE void merge_teams() {
    raise(combine_in_warp<Max<float>, kLanes, 32>(peak));
    total = combine_in_warp<Sum<float>, kLanes, 32>(total);
#pragma unroll
    for (float& sum : sums) sum = combine_in_warp<Sum<float>, kLanes, 32>(sum);
  }
};

// What a warp or a block has found for a head: kDepth sums, then the peak and the total.
template <int kDepth>
struct Partial {
  static constexpr int kFloats = kDepth + 2;
  float sum = 0, peak = -infinity(), total = 0;

  template <int kParts, int kPitch>
  INGOT_DEVICE Partial(const float (&parts)[kParts][kPitch], int head, int column) {
#pragma unroll
    for (const auto& part : parts) peak = fmaxf(peak, part[head * kFloats + kDepth]);
#pragma unroll
    for (const auto& part : parts) {
      const float* own = part + head * kFloats;
      const float share = share_below(own[kDepth], peak);
      sum = fmaf(share, own[column], sum);
      total = fmaf(share, own[kDepth + 1], total);
    }
  }
};

template <typename Config, typename Cache>
struct OneQuery {
  static constexpr int kDepth = Config::kDepth, kHeads = Config::kHeads;
  static constexpr int kWarps = Config::kThreads / 32;
  static constexpr int kTeams = Config::kThreads / Config::kLanes;
  static constexpr int kKeysPerPass = kTeams * Config::kSplits;
  static constexpr int kFloats = Partial<kDepth>::kFloats;

  struct Memory {
    Lanes<float, kLaneColumns> query[kHeads][kDepth / kLaneColumns];
    Lanes<Cache, kLaneColumns> entry[2][kDepth / kLaneColumns];
    float of_warp[kWarps][kHeads * kFloats];
    Mailbox<Config::kSplits, kHeads * kFloats> of_block;
  };

  Memory& memory;
  Index batch, group, first_head;
  int split;
  // Where a team has more lanes than a key needs, the spare ones repeat the last.
  int piece = at_most(threadIdx.x % Config::kLanes, kDepth / kLaneColumns - 1);
  bool is_spare = threadIdx.x % Config::kLanes >= kDepth / kLaneColumns;
  HeadSums heads[kHeads];

  INGOT_DEVICE int first_key() const { return split * kTeams + threadIdx.x / Config::kLanes; }

  // Before the wait, `range` may be the previous step's or any other, which is harmless here.
  template <typename K, typename V>
  INGOT_DEVICE void prefetch(K k, V v, KeyRange range) const {
    const Index end = at_most(range.end, range.first + 16 * Config::kBatch * kKeysPerPass);
    for (Index key = range.first + first_key(); key < end; key += kKeysPerPass) {
      if (piece * kLaneColumns * sizeof(Cache) % 64 != 0) break;
      asm volatile("prefetch.global.L2 [%0];" ::"l"(k.address(0, batch, group, key, piece * 8)));
      asm volatile("prefetch.global.L2 [%0];" ::"l"(v.address(0, batch, group, key, piece * 8)));
    }
  }

  template <typename Stored>
  INGOT_DEVICE void absorb(const Stored (&keys)[Config::kBatch],
                           const Stored (&values)[Config::kBatch], Index key, Index end) {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      const Lanes<float, kLaneColumns> query = memory.query[head][piece];
      float scores[Config::kBatch];
      float top = -infinity();
#pragma unroll
      for (int j = 0; j < Config::kBatch; ++j) {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kLaneColumns; ++i) sum = fmaf(query[i], keys[j][i], sum);
        sum = combine_in_warp<Sum<float>, 1, Config::kLanes>(is_spare ? 0 : sum);
        scores[j] = key + j * kKeysPerPass < end ? sum : -infinity();
        top = fmaxf(top, scores[j]);
      }
      HeadSums& own = heads[head];
      own.raise(top);
#pragma unroll
      for (int j = 0; j < Config::kBatch; ++j) {
        const float weight = share_below(scores[j], own.peak);
        own.total += weight;
#pragma unroll
        for (int i = 0; i < kLaneColumns; ++i)
          own.sums[i] = fmaf(weight, values[j][i], own.sums[i]);
      }
    }
  }

  // The key at `fresh` is in shared memory, and another block may be writing it to the cache.
  template <typename K, typename V>
  INGOT_DEVICE void walk(K k, V v, KeyRange range, Index fresh) {
    using Stored = typename K::Stored;
    for (Index base = range.first; base < range.end; base += Config::kBatch * kKeysPerPass) {
      Stored keys[Config::kBatch], values[Config::kBatch];
#pragma unroll
      for (int j = 0; j < Config::kBatch; ++j) {
        const Index key = base + first_key() + j * kKeysPerPass;
        const bool is_stored = key < range.end && key != fresh;
        keys[j] = k.load_or_zero(is_stored, batch, group, key, piece * kLaneColumns);
        values[j] = v.load_or_zero(is_stored, batch, group, key, piece * kLaneColumns);
        if (key < range.end && key == fresh) {
          keys[j] = reinterpret_cast<const Stored&>(memory.entry[0][piece]);
          values[j] = reinterpret_cast<const Stored&>(memory.entry[1][piece]);
        }
      }
      absorb(keys, values, base + first_key(), range.end);
    }
  }

  // Leaves every block's sums with the cluster's first.
  INGOT_DEVICE void gather() {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      heads[head].template merge_teams<Config::kLanes>();
      if (threadIdx.x % 32 >= kDepth / kLaneColumns) continue;
      float* own = memory.of_warp[threadIdx.x / 32] + head * kFloats;
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) own[piece * kLaneColumns + i] = heads[head].sums[i];
      if (piece == 0) {
        own[kDepth] = heads[head].peak;
        own[kDepth + 1] = heads[head].total;
      }
    }
    __syncthreads();
    if constexpr (Config::kSplits > 1) {
      for (int i = threadIdx.x; i < kHeads * kDepth; i += Config::kThreads) {
        const int head = i / kDepth, column = i % kDepth;
        const Partial<kDepth> merged(memory.of_warp, head, column);
        memory.of_block.send(split, 0, head * kFloats + column, merged.sum);
        if (column < 2) {
          memory.of_block.send(split, 0, head * kFloats + kDepth + column,
                               column == 0 ? merged.peak : merged.total);
        }
      }
      if (split == 0) memory.of_block.wait_for_all();
    }
  }

  template <typename Y>
  INGOT_DEVICE void finish(Y y) const {
    for (int i = threadIdx.x; i < kHeads * kDepth; i += Config::kThreads) {
      const int head = i / kDepth, column = i % kDepth;
      const auto merged = Config::kSplits > 1 ? Partial<kDepth>(memory.of_block.from, head, column)
                                              : Partial<kDepth>(memory.of_warp, head, column);
      y.set(merged.total == 0 ? 0 : merged.sum / merged.total, batch, first_head + head, 0, column);
    }
  }
};

// `query_at` takes a flat index. `k` and `v` are written too if there is an entry.
template <typename Config, typename Cache, typename QueryAt, typename K, typename V, typename Y,
          typename Mask, typename Entry>
INGOT_DEVICE void attend_one_query(AttentionSizes sizes, float scale, QueryAt query_at, K k, V v,
                                   Y y, Mask mask, Entry entry) {
  using Work = OneQuery<Config, Cache>;
  constexpr int kDepth = Config::kDepth;
  constexpr bool kHasEntry = !kIsSame<Entry, NoEntry>;
  static_assert(sizeof(typename Work::Memory) <= Config::kSharedBytes);
  extern __shared__ uint4 dynamic_shared[];
  auto& memory = *reinterpret_cast<typename Work::Memory*>(dynamic_shared);
  Index batch = blockIdx.x;
  const int split = take_coordinate(batch, Config::kSplits);
  const Index first_head = take_coordinate(batch, sizes.heads / Config::kHeads) * Config::kHeads;
  const Index group = quotient(first_head, sizes.heads_per_group);
  Work work = {memory, batch, group, first_head, split};
  release_next_kernel();
  memory.of_block.open();
  work.prefetch(k, v, keys_seen<1>(mask, sizes, batch, 0, sizes.keys));
  wait_for_inputs();

  const KeyRange range = keys_seen<1>(mask, sizes, batch, 0, sizes.keys);
  Index fresh = -1;
  if constexpr (kHasEntry) fresh = entry.position();
  constexpr int kQueryColumns = Config::kHeads * kDepth;
#pragma unroll
  for (int i = threadIdx.x; i < kQueryColumns + (kHasEntry ? 2 * kDepth : 0);
       i += Config::kThreads) {
    if (i < kQueryColumns) {
      const float value = query_at((batch * sizes.heads + first_head) * kDepth + i);
      reinterpret_cast<float*>(memory.query)[i] = value * scale * kLog2E;
    } else if constexpr (kHasEntry) {
      const int own = i - kQueryColumns;
      const Index at = (batch * (sizes.heads / sizes.heads_per_group) + group) * kDepth;
      const float value = own < kDepth ? entry.key(at + own) : entry.value(at + own - kDepth);
      reinterpret_cast<Cache*>(memory.entry)[own] = narrow<Cache>(value);
    }
  }
  __syncthreads();
  if constexpr (kHasEntry) {
    const bool is_writer = split == Config::kSplits - 1 && first_head % sizes.heads_per_group == 0;
    if (is_writer && threadIdx.x < kDepth / kLaneColumns) {
      using Row = Lanes<Cache, kLaneColumns>;
      const int column = threadIdx.x * kLaneColumns;
      *reinterpret_cast<Row*>(k.address(0, batch, group, fresh, column)) =
          memory.entry[0][threadIdx.x];
      *reinterpret_cast<Row*>(v.address(0, batch, group, fresh, column)) =
          memory.entry[1][threadIdx.x];
    }
  }
  work.walk(k, v, range, fresh);
  work.gather();
  if (split == 0) work.finish(y);
}
