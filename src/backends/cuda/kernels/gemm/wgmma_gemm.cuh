// Matrix products and convolutions on Hopper's warpgroup instructions.
//
// One thread keeps a ring of shared-memory stages filled through the copy engine, and one or two
// warpgroups multiply them. A block works through tiles until none are left. The generated `Config`
// mirrors WgmmaConfig in compile/gemm/wgmma_config.h, which explains each choice.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/split_sums.cuh"
#include "gemm/wgmma_sources.cuh"

template <typename Config, typename Source>
class WgmmaGemm : Config {
  using Config::kAlternates;
  using Config::kBlocks;
  using Config::kColumns;
  using Config::kColumnTiles;
  using Config::kGroups;
  using Config::kKeepsWeights;
  using Config::kPair;
  using Config::kRowBytes;
  using Config::kSlices;
  using Config::kSplits;
  using Config::kStages;
  using Split = SplitSums<kSplits, 4 * kGroups, kBlocks, kColumns>;

  // A step is what one stage's barriers guard: a tile of weights and, for a slice's first tap, its
  // activations. With the weights kept in shared memory, a step is a whole slice.
  static constexpr int kTapsPerStep = kKeepsWeights ? Source::kTaps : 1;
  static constexpr int kStepsPerSlice = Source::kTaps / kTapsPerStep;
  // Enough that a slice's place is free by the time that its first stage is.
  static constexpr int kSliceSlots = (kStages + 2 * kStepsPerSlice - 2) / kStepsPerSlice;
  static constexpr int kWeightSlots = kKeepsWeights ? kSlices * Source::kTaps : kStages;
  static constexpr int kSliceBytes = Config::kTileBlocks * Source::kBlockBytes;
  static constexpr int kWeightBytes = kColumns * kRowBytes;
  static constexpr int kClusterSize = kSplits * kPair;

  static constexpr int kWeightsAt = kSliceSlots * kSliceBytes;
  static constexpr int kInboxAt = kWeightsAt + kWeightSlots * kWeightBytes;
  static constexpr int kBarriersAt = kInboxAt + Split::kInboxBytes;
  static_assert(kBarriersAt + 8 * (2 * kStages + 3) == Config::kSharedBytes);

 public:
  __device__ WgmmaGemm(const Source& source, const TensorMap* weights, int row_tiles)
      : source_(source), weights_(weights), row_groups_((row_tiles + kPair - 1) / kPair) {
    extern __shared__ __align__(1024) unsigned char shared[];
    base_ = shared_address(shared);
    rank_ = kClusterSize > 1 ? cluster_rank() : 0;
    first_slice_ = kSplits > 1 ? rank_ * kSlices / kSplits : 0;
    steps_ =
        (kSplits > 1 ? (rank_ + 1) * kSlices / kSplits - first_slice_ : kSlices) * kStepsPerSlice;
  }

  template <typename Epilogue>
  __device__ void run(const Epilogue& epilogue) const {
    release_next_kernel();
    const int warp = warp_index();
    if (warp == 4 * kGroups && elect_one()) set_up();
    if constexpr (kClusterSize > 1) {
      cluster_sync();
    } else {
      __syncthreads();
    }

    if (warp >= 4 * kGroups) {
      if constexpr (Config::kTradesRegisters) shrink_registers<40>();
      if (warp == 4 * kGroups && elect_one()) produce();
    } else {
      if constexpr (Config::kTradesRegisters) grow_registers<232>();
      consume(epilogue, warp);
    }
  }

 private:
  struct Tile {
    int row;
    int first_column;
  };

  __device__ Barrier filled(int stage) const { return Barrier{base_ + kBarriersAt}[stage]; }
  __device__ Barrier emptied(int stage) const { return filled(kStages + stage); }
  __device__ Barrier turn(int group) const { return filled(2 * kStages + group); }
  // For the weights if they are kept, or else for a split's partial sums.
  __device__ Barrier delivered() const { return filled(2 * kStages + 2); }

  __device__ unsigned slice_at(unsigned step_count) const {
    return base_ + step_count / kStepsPerSlice % kSliceSlots * kSliceBytes;
  }
  __device__ unsigned weights_at(int slot) const {
    return base_ + kWeightsAt + slot * kWeightBytes;
  }

  __device__ int first_tile() const { return blockIdx.x / kClusterSize; }
  __device__ int tile_stride() const { return gridDim.x / kClusterSize; }
  __device__ int tile_count() const { return row_groups_ * kColumnTiles; }

  __device__ Tile tile_at(unsigned index) const {
    const int group = Config::kRowsFirst ? index % row_groups_ : index / kColumnTiles;
    const int column = Config::kRowsFirst ? index / row_groups_ : index % kColumnTiles;
    return {kPair > 1 ? group * kPair + rank_ : group, column * kColumns};
  }

  __device__ void set_up() const {
    prefetch_map(weights_);
    prefetch_map(source_.map);
    for (int stage = 0; stage < kStages; ++stage) {
      filled(stage).init(1);
      emptied(stage).init(4 * (kAlternates ? 1 : kGroups) * kPair);
    }
    turn(0).init(4);
    turn(1).init(4);
    delivered().init(1);
    if constexpr (kSplits > 1) delivered().arrive_expecting(Split::incoming_bytes(rank_));
    publish_barriers();
  }

  // ---- The producer ----

  // `part` counts the block's tiles of weights along the depth.
  __device__ int weight_depth(unsigned part) const {
    return Source::weight_offset(first_slice_ + part / Source::kTaps, part % Source::kTaps);
  }

  // Each block of a pair fetches half of the tile for both.
  __device__ void load_weights(Tile tile, int part, int slot, Barrier done) const {
    const int share = kPair > 1 ? rank_ : 0;
    load_shuffled_columns<kPair>(weights_at(slot) + share * (kWeightBytes / kPair), weights_, done,
                                 weight_depth(part),
                                 tile.first_column + share * (kColumns / kPair));
  }

  __device__ void open_stage(Tile tile, int step, int stage) const {
    const bool starts_slice = step % kStepsPerSlice == 0;
    filled(stage).arrive_expecting(
        (starts_slice ? Config::kTileBlocks * Source::kLoadedBlockBytes : 0) +
        (kKeepsWeights ? 0 : kWeightBytes));
    if constexpr (!kKeepsWeights) load_weights(tile, step, stage, filled(stage));
  }

  // Fetches weights while the kernel before is still running. Returns how many stages it opened.
  __device__ int start_early() const {
    const Tile tile = tile_at(first_tile());
    if constexpr (kKeepsWeights) {
      delivered().arrive_expecting(kWeightSlots * kWeightBytes);
#pragma unroll 1
      for (int part = 0; part < kWeightSlots; ++part) load_weights(tile, part, part, delivered());
      return 0;
    }
    const int opened = min(kStages, steps_);
#pragma unroll 1
    for (int step = 0; step < opened; ++step) open_stage(tile, step, step);
    // What does not fit comes as far as L2. The blocks that need the same columns share the work.
    const int sharers = min(row_groups_ * kPair, max(int(gridDim.x) / (kSplits * kColumnTiles), 1));
#pragma unroll 1
    for (int step = opened + tile.row; step < steps_; step += sharers) {
      for (int share = 0; share < kPair; ++share) {
        prefetch_shuffled_columns(weights_, weight_depth(step),
                                  tile.first_column + share * (kColumns / kPair));
      }
    }
    return opened;
  }

  __device__ void produce() const {
    if constexpr (!Config::kWeightsAreConstant) wait_for_inputs();
    const unsigned opened = start_early();
    unsigned count = 0;
    for (int index = first_tile(); index < tile_count(); index += tile_stride()) {
      const Tile tile = tile_at(index);
      const auto place = source_.locate(tile.row);
      wait_for_inputs();
#pragma unroll 1
      for (unsigned step = 0; step < steps_; ++step, ++count) {
        const int stage = count % kStages;
        if (count >= opened) {
          emptied(stage).wait(count / kStages - 1);
          open_stage(tile, step, stage);
        }
        if (step % kStepsPerSlice == 0) {
          source_.load(place, first_slice_ + step / kStepsPerSlice, slice_at(count), filled(stage));
        }
      }
    }
    // The other block's warps still signal this one's barriers, so it must outlast them.
    if constexpr (kPair > 1) {
      for (int i = 0; i < kStages; ++i, ++count) emptied(count % kStages).wait(count / kStages - 1);
    }
  }

  // ---- The consumers ----

  __device__ void release(unsigned step_count) const {
    const Barrier barrier = emptied(step_count % kStages);
    const int lane = threadIdx.x % 32;
    if constexpr (kPair > 1) {
      if (lane < kPair) barrier.arrive_in_block(lane);
    } else {
      if (lane == 0) barrier.arrive();
    }
  }

  __device__ void multiply_step(float (&sums)[kBlocks][kColumns / 2], int first_block,
                                unsigned step, unsigned count) const {
    const unsigned slice = slice_at(count) + first_block * Source::kBlockBytes;
    const auto a = matrix_descriptor<kRowBytes>(slice + Source::tap_offset(step % kStepsPerSlice),
                                                Source::kGroupPitch);
    const auto b = matrix_descriptor<kRowBytes>(
        weights_at(kKeepsWeights ? step * kTapsPerStep : count % kStages));
    filled(count % kStages).wait(count / kStages);
    wgmma_begin();
#pragma unroll
    for (int tap = 0; tap < kTapsPerStep; ++tap) {
#pragma unroll
      for (int depth = 0; depth < kRowBytes; depth += 32) {
#pragma unroll
        for (int block = 0; block < kBlocks; ++block) {
          // A descriptor's address counts units of 16 bytes.
          Config::multiply(sums[block],
                           a + (block * Source::kBlockBytes + Source::tap_offset(tap) + depth) / 16,
                           b + (tap * kWeightBytes + depth) / 16, step > 0 || tap > 0 || depth > 0);
        }
      }
    }
    wgmma_commit();
  }

  // `ordinal` counts the block's tiles.
  __device__ void multiply_tile(float (&sums)[kBlocks][kColumns / 2], int group,
                                int ordinal) const {
    const unsigned first = ordinal * steps_;
    if constexpr (kAlternates) turn(group).wait(ordinal / 2 - (group == 0));
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      multiply_step(sums, kAlternates ? 0 : group * kBlocks, step, first + step);
      wgmma_wait<1>();
      if (step > 0) release(first + step - 1);
    }
    if (kAlternates && threadIdx.x % 32 == 0) turn(1 - group).arrive();
    wgmma_wait<0>();
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) pin(sums[block]);
    release(first + steps_ - 1);
  }

  template <typename Epilogue>
  __device__ void consume(const Epilogue& epilogue, int warp) const {
    const int group = warp / 4;
    const Split split(base_ + kInboxAt, delivered(), rank_, warp);
    if constexpr (kKeepsWeights) delivered().wait(0);

    for (int ordinal = kAlternates ? group : 0;; ordinal += kAlternates ? 2 : 1) {
      const int index = first_tile() + ordinal * tile_stride();
      if (index >= tile_count()) break;
      const Tile tile = tile_at(index);
      TileWriter<kBlocks, kColumns / 32, Config::kAhead, Epilogue> writer(epilogue,
                                                                          tile.first_column);
      wait_for_inputs();
      writer.prefetch([&](int r) {
        if (kSplits > 1 && !split.owns(r)) return -1;
        return source_.row_of(tile.row, (kAlternates ? 0 : group * kBlocks) + r / 2,
                              warp % 4 * 16 + r % 2 * 8 + threadIdx.x % 32 / 4);
      });

      float sums[kBlocks][kColumns / 2];
      multiply_tile(sums, group, ordinal);
      if constexpr (kSplits > 1) split.exchange(sums);
      writer.write(sums);
      if constexpr (kSplits > 1) break;  // a cluster has one tile
    }
  }

  const Source& source_;
  const TensorMap* weights_;
  int row_groups_;  // of as many tiles as a pair has blocks
  unsigned base_;
  int rank_;
  int first_slice_;
  int steps_;  // of each tile
};
