// The shared memory of warpgroup.cuh, the order of its work, and the thread that loads for it.
#pragma once

#include "attention/sizes.cuh"
#include "hopper.cuh"

constexpr int kPanelRowBytes = 128;

// Operands lie in panels of 64 columns, swizzled. Queries have two slots, used by turns.
template <typename Config>
struct AttentionMemory {
  static constexpr int kQueries = 64 * Config::kGroups;
  static constexpr int kPanels = (Config::kDepthSteps + 3) / 4;
  static constexpr int kQueryPanelBytes = kQueries * kPanelRowBytes;
  static constexpr int kKeyPanelBytes = Config::kKeys * kPanelRowBytes;
  static constexpr int kSlotBytes = kPanels * kQueryPanelBytes;
  static constexpr int kStageBytes = (kPanels + Config::kValuePanels) * kKeyPanelBytes;

  static constexpr int kInboxBytes =
      (Config::kSplits - 1) * (4 * Config::kValuePanels + 1) * 128 * Config::kGroups * 16;

  unsigned base;

  INGOT_DEVICE unsigned queries(int slot, int panel) const {
    return base + slot * kSlotBytes + panel * kQueryPanelBytes;
  }
  INGOT_DEVICE unsigned keys(int stage, int panel) const {
    return queries(2, 0) + stage * kStageBytes + panel * kKeyPanelBytes;
  }
  INGOT_DEVICE unsigned values(int stage, int panel) const { return keys(stage, kPanels + panel); }
  INGOT_DEVICE unsigned inbox(int vector) const {
    return keys(Config::kStages, 0) + (vector * 128 * Config::kGroups + threadIdx.x) * 16;
  }
  INGOT_DEVICE Barrier slot_full() const { return {keys(Config::kStages, 0) + kInboxBytes}; }
  INGOT_DEVICE Barrier keys_full() const { return slot_full()[2]; }
  INGOT_DEVICE Barrier values_full() const { return keys_full()[Config::kStages]; }
  INGOT_DEVICE Barrier inbox_full() const { return values_full()[Config::kStages]; }
  INGOT_DEVICE Barrier slot_free() const { return inbox_full()[1]; }
  INGOT_DEVICE Barrier stage_free() const { return slot_free()[2]; }

  INGOT_DEVICE void init_barriers() const {
    for (int i = 0; i < 3 + 2 * Config::kStages; ++i) slot_full()[i].init(1);
    for (int i = 0; i < 2 + Config::kStages; ++i) slot_free()[i].init(4 * Config::kGroups);
    if (kInboxBytes > 0) inbox_full().arrive_expecting(kInboxBytes);
    publish_barriers();
  }
};

template <int kSize>
struct Ring {
  int index = 0;
  unsigned phase = 0;

  INGOT_DEVICE void advance() {
    if (++index < kSize) return;
    index = 0;
    phase ^= 1;
  }
};

struct QueryJob {
  Index batch, head, first_query, first_key;
  int key_tiles;
};

template <typename Config, typename Visit>
INGOT_DEVICE void for_each_job(const AttentionSizes& sizes, Visit visit) {
  constexpr int kQueries = AttentionMemory<Config>::kQueries;
  const Index tiles = divide_up(sizes.queries, kQueries);
#pragma unroll 1
  for (Index number = blockIdx.x / Config::kSplits; number < sizes.batches * sizes.heads * tiles;
       number += gridDim.x) {
    QueryJob job;
    job.batch = number;
    Index tile = take_coordinate(job.batch, tiles);
    // Causal tiles differ in length; rotating them gives every block its share of the long ones.
    if (Config::kCausal) tile = modulo(tile + job.batch, tiles);
    job.first_query = tile * kQueries;
    job.head = take_coordinate(job.batch, sizes.heads);
    job.key_tiles =
        divide_up(Config::kCausal ? at_most(job.first_query + kQueries, sizes.keys) : sizes.keys,
                  Config::kKeys * Config::kSplits);
    if (Config::kHasOneKeyTile) job.key_tiles = 1;
    job.first_key = blockIdx.x % Config::kSplits * job.key_tiles * Config::kKeys;
    visit(job);
    if (Config::kSplits > 1) break;
  }
}

struct AttentionMaps {
  const TensorMap *q, *k, *v;
};

template <typename Config>
INGOT_DEVICE void feed(const AttentionSizes& sizes, AttentionMemory<Config> memory,
                       AttentionMaps maps) {
  using Memory = AttentionMemory<Config>;
  Ring<2> slot;
  Ring<Config::kStages> stage;
  for_each_job<Config>(sizes, [&](const QueryJob& job) {
    const int group = quotient(job.head, sizes.heads_per_group);
    memory.slot_free()[slot.index].wait(slot.phase ^ 1);
    const Barrier queries_full = memory.slot_full()[slot.index];
    queries_full.arrive_expecting(Memory::kSlotBytes);
    for (int panel = 0; panel < Memory::kPanels; ++panel) {
      load_box(memory.queries(slot.index, panel), maps.q, queries_full, 64 * panel, job.first_query,
               job.head, job.batch);
    }
    slot.advance();
#pragma unroll 1
    for (int tile = 0; tile < job.key_tiles; ++tile, stage.advance()) {
      memory.stage_free()[stage.index].wait(stage.phase ^ 1);
      const Index first_key = job.first_key + tile * Config::kKeys;
      const auto load = [&](unsigned to, const TensorMap* map, Barrier full, int panels) {
        full.arrive_expecting(panels * Memory::kKeyPanelBytes);
        for (int panel = 0; panel < panels; ++panel) {
          load_box(to + panel * Memory::kKeyPanelBytes, map, full, 64 * panel, first_key, group,
                   job.batch);
        }
      };
      load(memory.keys(stage.index, 0), maps.k, memory.keys_full()[stage.index], Memory::kPanels);
      load(memory.values(stage.index, 0), maps.v, memory.values_full()[stage.index],
           Config::kValuePanels);
    }
  });
}
