// Flash attention for Hopper. A block stays on its multiprocessor and works through tiles of
// queries. One thread feeds shared memory through the copy engine, running ahead into the next
// tile, while warpgroups of 64 queries each overlap one key tile's softmax with the previous one's
// product. Where that would leave multiprocessors idle, a pair of blocks takes one tile and splits
// its keys.
//
// `Config` gives: Element; kGroups, the computing warpgroups; kSplits, 1 or 2; kKeys in a tile;
// kStages; kDepthSteps, of 16 columns; kValuePanels, of 64; kRegisters; kCausal; kHasOneKeyTile;
// kTakesTurns; and the two instructions.
#pragma once

#include "attention/softmax.cuh"
#include "attention/warpgroup_feed.cuh"
#include "attention/warpgroup_store.cuh"

INGOT_DEVICE void send_to_block(int rank, unsigned address, Barrier done, float4 values) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(in_block(address, rank)),
      "r"(in_block(done.address, rank)), "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w)
      : "memory");
}

INGOT_DEVICE float4 load_shared(unsigned address) {
  return *static_cast<const float4*>(__cvta_shared_to_generic(address));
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

  // Of a thread's two queries, each block of a pair finishes one, and leaves it in the first's
  // place.
  INGOT_DEVICE void merge_with_partner(int rank) {
    constexpr int kVectors = 4 * Config::kValuePanels;
    const auto own = [&](const float* pair, int gap) { return rank == 0 ? pair[0] : pair[gap]; };
    const auto other = [&](const float* pair, int gap) { return rank == 0 ? pair[gap] : pair[0]; };
    const auto send = [&](int vector, float4 values) {
      send_to_block(1 - rank, memory.inbox(vector), memory.inbox_full(), values);
    };
    send(kVectors, {other(softmax.peak, 1), other(softmax.total, 1), 0, 0});
#pragma unroll
    for (int n = 0; n < kVectors; ++n) {
      const float* at = &sums[n / 4][n % 4 * 8];
      send(n, {other(at, 2), other(at + 1, 2), other(at + 4, 2), other(at + 5, 2)});
    }
    memory.inbox_full().wait(0);
    const float4 theirs = load_shared(memory.inbox(kVectors));
    const float peak = fmaxf(own(softmax.peak, 1), theirs.x);
    const float own_share = softmax.weight_below(own(softmax.peak, 1), peak);
    const float their_share = softmax.weight_below(theirs.x, peak);
    softmax.total[0] = own(softmax.total, 1) * own_share + theirs.y * their_share;
#pragma unroll
    for (int n = 0; n < kVectors; ++n) {
      float* at = &sums[n / 4][n % 4 * 8];
      const float4 part = load_shared(memory.inbox(n));
      at[0] = own(at, 2) * own_share + part.x * their_share;
      at[1] = own(at + 1, 2) * own_share + part.y * their_share;
      at[4] = own(at + 4, 2) * own_share + part.z * their_share;
      at[5] = own(at + 5, 2) * own_share + part.w * their_share;
    }
  }

  // Neighbouring threads swap pairs, so that a quad writes whole sectors.
  template <typename Store>
  INGOT_DEVICE void store_with(Store store) const {
    const bool is_odd = threadIdx.x % 2 != 0;
#pragma unroll
    for (int half = 0; half < 2 / Config::kSplits; ++half) {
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
              Pairs<typename Config::Element, 4>{is_odd ? received : left,
                                                 is_odd ? right : received});
      }
    }
  }

  // As above, for 8-bit results: another swap leaves each thread eight columns out of every 32.
  // `store` is given the number of those 32.
  template <typename Store>
  INGOT_DEVICE void store_eights_with(Store store) const {
    const bool is_second = (threadIdx.x & 2) != 0;
    Pairs<typename Config::Element, 4> before;
    int fours = 0;
    store_with([&](int half, int /*column*/, Pairs<typename Config::Element, 4> four) {
      const int number = fours / 2 % (2 * Config::kValuePanels);
      if (fours++ % 2 == 0) {
        before = four;
        return;
      }
      Pairs<typename Config::Element, 8> eight;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const unsigned received = from_lane_xor(is_second ? before.words[i] : four.words[i], 2);
        eight.words[i] = is_second ? received : before.words[i];
        eight.words[2 + i] = is_second ? four.words[i] : received;
      }
      store(half, number, eight);
    });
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
    const Masks first_masks(mask, sizes, job.batch, job.head, query, job.first_key);
    memory.slot_full()[slot.index].wait(slot.phase);
    memory.keys_full()[stage.index].wait(stage.phase);
    tile.start_scoring(slot.index, group, stage.index);
    wgmma_wait<0>();
    if (Config::kHasOneKeyTile) turns.take();
    weigh(first_masks, job.first_key);
    memory.values_full()[stage.index].wait(stage.phase);
    if (Config::kHasOneKeyTile) turns.pass();
    tile.pack();
#pragma unroll 1
    for (int number = 1; number < job.key_tiles; ++number) {
      const int previous = stage.index;
      stage.advance();
      memory.keys_full()[stage.index].wait(stage.phase);
      turns.take();
      tile.start_scoring(slot.index, group, stage.index);
      tile.start_adding(previous);
      turns.pass();
      wgmma_wait<1>();
      const Index first_key = job.first_key + number * Config::kKeys;
      weigh(Masks(mask, sizes, job.batch, job.head, query, first_key), first_key);
      // Here, this wait's branch also keeps the assembler from moving the next above the softmax.
      memory.values_full()[stage.index].wait(stage.phase);
      tile.finish_adding(previous);
#pragma unroll
      for (auto& panel : tile.sums) tile.softmax.rescale(panel);
      tile.pack();
    }
    if (threadIdx.x % 32 == 0) memory.slot_free()[slot.index].arrive();
    tile.start_adding(stage.index);
    const int rank = blockIdx.x % Config::kSplits;
    const Choose<Y::kWidth == 8, EpilogueWriter<Config, Y>, PlainWriter<Config, Y>> writer = {
        sizes, y, job, query + 8 * rank};
    tile.finish_adding(stage.index);
    slot.advance();
    stage.advance();
    if constexpr (Config::kSplits > 1) tile.merge_with_partner(rank);
    writer.write(tile);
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
    memory.init_barriers();
  }
  __syncthreads();
  if constexpr (Config::kSplits > 1) cluster_sync();
  wait_for_inputs();
  if (group == Config::kGroups) {
    if constexpr (Config::kGroups > 1) shrink_registers<32>();
    if (threadIdx.x % 128 == 0) feed(sizes, memory, maps);
  } else {
    if constexpr (Config::kGroups > 1) grow_registers<Config::kRegisters>();
    compute(sizes, scale, memory, group, y, mask);
  }
}
