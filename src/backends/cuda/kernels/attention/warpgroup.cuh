// Flash attention for Hopper. A block stays on its multiprocessor and works through tiles of
// queries. One thread feeds shared memory through the copy engine, running ahead into the next
// tile, while warpgroups of 64 queries each overlap one key tile's softmax with the previous one's
// product.
//
// `Config` gives: Element; kGroups, the computing warpgroups; kKeys in a tile; kStages;
// kDepthSteps, of 16 columns; kValuePanels, of 64; kRegisters; kCausal; kHasOneKeyTile;
// kTakesTurns; and the two instructions.
#pragma once

#include "attention/softmax.cuh"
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

  unsigned base;

  INGOT_DEVICE unsigned queries(int slot, int panel) const {
    return base + slot * kSlotBytes + panel * kQueryPanelBytes;
  }
  INGOT_DEVICE unsigned keys(int stage, int panel) const {
    return queries(2, 0) + stage * kStageBytes + panel * kKeyPanelBytes;
  }
  INGOT_DEVICE unsigned values(int stage, int panel) const { return keys(stage, kPanels + panel); }
  INGOT_DEVICE Barrier slot_full() const { return {keys(Config::kStages, 0)}; }
  INGOT_DEVICE Barrier stage_full() const { return slot_full()[2]; }
  INGOT_DEVICE Barrier slot_free() const { return stage_full()[Config::kStages]; }
  INGOT_DEVICE Barrier stage_free() const { return slot_free()[2]; }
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
  Index batch, head, first_query;
  int key_tiles;
};

template <typename Config, typename Visit>
INGOT_DEVICE void for_each_job(const AttentionSizes& sizes, Visit visit) {
  constexpr int kQueries = AttentionMemory<Config>::kQueries;
  const Index tiles = divide_up(sizes.queries, kQueries);
#pragma unroll 1
  for (Index number = blockIdx.x; number < sizes.batches * sizes.heads * tiles;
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
                  Config::kKeys);
    if (Config::kHasOneKeyTile) job.key_tiles = 1;
    visit(job);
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
      const Barrier full = memory.stage_full()[stage.index];
      full.arrive_expecting(Memory::kStageBytes);
      for (int panel = 0; panel < Memory::kPanels; ++panel) {
        load_box(memory.keys(stage.index, panel), maps.k, full, 64 * panel, tile * Config::kKeys,
                 group, job.batch);
      }
      for (int panel = 0; panel < Config::kValuePanels; ++panel) {
        load_box(memory.values(stage.index, panel), maps.v, full, 64 * panel, tile * Config::kKeys,
                 group, job.batch);
      }
    }
  });
}

// One warpgroup's registers for one job.
template <typename Config, bool kAreScaled>
struct GroupTile {
  static constexpr int kSteps = Config::kKeys / 16;

  AttentionMemory<Config> memory;
  RunningSoftmax<kAreScaled> softmax;
  float sums[Config::kValuePanels][32] = {};
  float scores[8 * kSteps];
  unsigned weights[kSteps][4];

  INGOT_DEVICE void start_scoring(int slot, int group, int stage) {
    const auto a =
        matrix_descriptor<kPanelRowBytes>(memory.queries(slot, 0) + group * 64 * kPanelRowBytes);
    const auto b = matrix_descriptor<kPanelRowBytes>(memory.keys(stage, 0));
    wgmma_begin();
#pragma unroll
    for (int step = 0; step < Config::kDepthSteps; ++step) {
      Config::score(scores, advanced(a, step / 4 * memory.kQueryPanelBytes + step % 4 * 32),
                    advanced(b, step / 4 * memory.kKeyPanelBytes + step % 4 * 32), step > 0);
    }
    wgmma_commit();
  }

  INGOT_DEVICE void start_adding(int stage) {
    const auto b = matrix_descriptor<kPanelRowBytes>(memory.values(stage, 0));
    pin_sums();
    wgmma_begin();
#pragma unroll
    for (int n = 0; n < kSteps * Config::kValuePanels; ++n) {
      const int step = n / Config::kValuePanels, panel = n % Config::kValuePanels;
      Config::add(sums[panel], weights[step],
                  advanced(b, panel * memory.kKeyPanelBytes + step * 16 * kPanelRowBytes), true);
    }
    wgmma_commit();
  }

  INGOT_DEVICE void finish_adding(int stage) {
    wgmma_wait<0>();
    pin_sums();
    if (threadIdx.x % 32 == 0) memory.stage_free()[stage].arrive();
  }

  INGOT_DEVICE void pack() {
    pin(scores);
    pack_weights<typename Config::Element>(scores, weights);
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) asm volatile("" : "+r"(weights[i / 4][i % 4])::"memory");
  }

  // Neighbouring threads swap pairs, so that a quad writes whole sectors.
  template <typename Store>
  INGOT_DEVICE void store_with(Store store) const {
    const bool is_odd = threadIdx.x % 2 != 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float factor = normalizer(softmax.row_total(half));
#pragma unroll
      for (int n = 0; n < 4 * Config::kValuePanels; ++n) {
        const float* from = &sums[n / 4][n % 4 * 8 + 2 * half];
        const unsigned left =
            narrow_pair<typename Config::Element>(from[0] * factor, from[1] * factor);
        const unsigned right =
            narrow_pair<typename Config::Element>(from[4] * factor, from[5] * factor);
        const unsigned received = from_lane_xor(is_odd ? left : right, 1);
        store(half, 16 * n + 8 * is_odd + (threadIdx.x & 2) * 2,
              {is_odd ? received : left, is_odd ? right : received});
      }
    }
  }

 private:
  static INGOT_DEVICE unsigned long long advanced(unsigned long long descriptor, int bytes) {
    return (descriptor & ~0xffffffffULL) | (static_cast<unsigned>(descriptor) + bytes / 16);
  }

  INGOT_DEVICE void pin_sums() {
#pragma unroll
    for (auto& panel : sums) pin(panel);
  }
};

// Warpgroups start their products in rotation, so that one's softmax falls under another's
// products.
template <typename Config>
struct Turns {
  int group;

  INGOT_DEVICE void take() const {
    if (Config::kTakesTurns) asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
  }
  INGOT_DEVICE void pass() const {
    const int next = group + 1 == Config::kGroups ? 0 : group + 1;
    if (Config::kTakesTurns) asm volatile("bar.arrive %0, 256;" ::"r"(1 + next) : "memory");
  }
};

template <typename Config, typename Y, typename Mask>
INGOT_DEVICE void compute(const AttentionSizes& sizes, float scale, AttentionMemory<Config> memory,
                          int group, Y y, Mask mask) {
  using Masks = MaskTile<Config::kKeys / 4, 2, Mask>;
  const Turns<Config> turns = {group};
  Ring<2> slot;
  Ring<Config::kStages> stage;
  if (group == Config::kGroups - 1) turns.pass();
  for_each_job<Config>(sizes, [&](const QueryJob& job) {
    const Index query =
        job.first_query + 64 * group + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
    GroupTile<Config, kIsAdditive<Mask>> tile = {memory};
    const auto weigh = [&](const Masks& masks, Index first_key) {
      pin(tile.scores);
      masks.apply(tile.scores, scale);
      hide_late_keys<2, Config::kCausal>(tile.scores, sizes.keys, query, first_key);
      tile.softmax.absorb(tile.scores, scale);
      pin(tile.scores);
    };
    const Masks first_masks(mask, sizes, job.batch, job.head, query, 0);
    memory.slot_full()[slot.index].wait(slot.phase);
    memory.stage_full()[stage.index].wait(stage.phase);
    tile.start_scoring(slot.index, group, stage.index);
    wgmma_wait<0>();
    weigh(first_masks, 0);
    tile.pack();
#pragma unroll 1
    for (int number = 1; number < job.key_tiles; ++number) {
      const int previous = stage.index;
      stage.advance();
      memory.stage_full()[stage.index].wait(stage.phase);
      turns.take();
      tile.start_scoring(slot.index, group, stage.index);
      tile.start_adding(previous);
      turns.pass();
      wgmma_wait<1>();
      const Index first_key = number * Config::kKeys;
      weigh(Masks(mask, sizes, job.batch, job.head, query, first_key), first_key);
      // This passes at once, but its branch keeps the assembler from waiting for the product first.
      memory.stage_full()[stage.index].wait(stage.phase);
      tile.finish_adding(previous);
#pragma unroll
      for (auto& panel : tile.sums) tile.softmax.rescale(panel);
      tile.pack();
    }
    if (threadIdx.x % 32 == 0) memory.slot_free()[slot.index].arrive();
    tile.start_adding(stage.index);
    tile.finish_adding(stage.index);
    slot.advance();
    stage.advance();
    tile.store_with([&](int half, int column, typename Y::Stored values) {
      if (query + 8 * half < sizes.queries && column < sizes.value_depth) {
        *reinterpret_cast<typename Y::Stored*>(
            y.address(0, job.batch, job.head, query + 8 * half, column)) = values;
      }
    });
  });
  if (group == 0) turns.take();
}

template <typename Config, typename Y, typename Mask>
INGOT_DEVICE void attend_in_warpgroups(AttentionSizes sizes, float scale, AttentionMaps maps, Y y,
                                       Mask mask) {
  extern __shared__ unsigned char dynamic_shared[];
  const AttentionMemory<Config> memory = {(shared_address(dynamic_shared) + 1023) & ~1023U};
  const int group = warp_index() / 4;
  release_next_kernel();
  if (threadIdx.x == 0) {
    prefetch_map(maps.q);
    prefetch_map(maps.k);
    prefetch_map(maps.v);
    for (int i = 0; i < 2 + Config::kStages; ++i) {
      memory.slot_full()[i].init(1);
      memory.slot_free()[i].init(4 * Config::kGroups);
    }
    publish_barriers();
  }
  __syncthreads();
  wait_for_inputs();
  if (group == Config::kGroups) {
    shrink_registers<32>();
    if (threadIdx.x % 128 == 0) feed(sizes, memory, maps);
  } else {
    grow_registers<Config::kRegisters>();
    compute(sizes, scale, memory, group, y, mask);
  }
}
