// Matrix products and convolutions on Hopper's warpgroup instructions.
//
// Two threads keep a ring of activations and a ring of weights filled through the copy engine, and
// one or two warpgroups multiply them. A block works through tiles until none are left. The
// generated `Config` mirrors WgmmaConfig in compile/gemm/wgmma_config.h, which explains each
// choice.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/ring.cuh"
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
  using Sum = typename Config::Sum;
  using Split = SplitSums<Sum, kSplits, 4 * kGroups, kBlocks, kColumns>;

  static constexpr int kTaps = Source::kTaps;
  static constexpr int kClusterSize = kSplits * kPair;
  static constexpr int kReaders = 4 * (kAlternates ? 1 : kGroups);  // warps, of each stage
  static constexpr int kSliceBytes = Config::kTileBlocks * Source::kBlockBytes;
  static constexpr int kWeightBytes = kColumns * kRowBytes;

  // Kept weights are one stage that is never given back.
  using SliceRing = Ring<Config::kSliceStages>;
  using WeightRing = Ring<kKeepsWeights ? 1 : Config::kWeightStages>;

  static constexpr int kWeightsAt = Config::kSliceStages * kSliceBytes;
  static constexpr int kInboxAt = kWeightsAt + Config::kWeightStages * kWeightBytes;
  static constexpr int kBarriersAt = kInboxAt + Split::kInboxBytes;
  static constexpr int kRingBarriers = SliceRing::kBarriers + WeightRing::kBarriers;
  static_assert(kBarriersAt + 8 * (kRingBarriers + 3) == Config::kSharedBytes);

 public:
  __device__ WgmmaGemm(const Source& source, const TensorMap* weights, int row_tiles)
      : source_(source), weights_(weights), row_groups_((row_tiles + kPair - 1) / kPair) {
    extern __shared__ __align__(1024) unsigned char shared[];
    base_ = shared_address(shared);
    rank_ = kClusterSize > 1 ? blockIdx.x % kClusterSize : 0;
    first_slice_ = kSplits > 1 ? rank_ * kSlices / kSplits : 0;
    slices_ =
        kSlices % kSplits == 0 ? kSlices / kSplits : (rank_ + 1) * kSlices / kSplits - first_slice_;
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
      if (warp == 4 * kGroups) {
        if (elect_one()) load_activations();
      } else if (warp == 4 * kGroups + 1) {
        if (elect_one()) load_weights();
      }
    } else {
      if constexpr (Config::kTradesRegisters) grow_registers<232>();
      consume(epilogue, warp);
    }
  }

 private:
  using Sums = Sum[kBlocks][kColumns / 2];

  struct Tile {
    int row;
    int first_column;
  };

  __device__ Barrier barrier(int index) const { return Barrier{base_ + kBarriersAt}[index]; }
  __device__ SliceRing slice_ring(unsigned used = 0) const { return {barrier(0), used}; }
  __device__ WeightRing weight_ring(unsigned used = 0) const {
    return {barrier(SliceRing::kBarriers), used};
  }
  __device__ Barrier turn(int group) const { return barrier(kRingBarriers + group); }
  __device__ Barrier sums_delivered() const { return barrier(kRingBarriers + 2); }

  __device__ unsigned first_tile() const { return blockIdx.x / kClusterSize; }
  __device__ unsigned tile_stride() const { return gridDim.x / kClusterSize; }
  __device__ bool has_tile(unsigned ordinal) const {
    if constexpr (Config::kOneTileEach) return ordinal == 0;
    return first_tile() + ordinal * tile_stride() < row_groups_ * kColumnTiles;
  }

  // `ordinal` counts the block's own tiles.
  __device__ Tile tile_at(unsigned ordinal) const {
    const unsigned index = first_tile() + ordinal * tile_stride();
    const int group = Config::kRowsFirst ? index % row_groups_ : index / kColumnTiles;
    const int column = Config::kRowsFirst ? index / row_groups_ : index % kColumnTiles;
    return {kPair > 1 ? group * kPair + int(rank_) : group, column * kColumns};
  }

  __device__ void set_up() const {
    prefetch_map(weights_);
    prefetch_map(source_.map);
    slice_ring().init(kReaders);
    weight_ring().init(kReaders * kPair);
    if constexpr (kAlternates) {
      turn(0).init(4);
      turn(1).init(4);
    }
    if constexpr (kSplits > 1) {
      sums_delivered().init(1);
      sums_delivered().arrive_expecting(Split::incoming_bytes(rank_));
    }
    publish_barriers();
  }

  // ---- The producers ----

  __device__ void load_activations() const {
    SliceRing ring = slice_ring();
    for (unsigned ordinal = 0; has_tile(ordinal); ++ordinal) {
      auto cursor = source_.begin(tile_at(ordinal).row, first_slice_);
      wait_for_inputs();
#pragma unroll 1
      for (int slice = 0; slice < slices_; ++slice, ring.advance()) {
        const Barrier filled = ring.claim(Config::kTileBlocks * Source::kLoadedBlockBytes);
        source_.load_next(cursor, base_ + ring.stage * kSliceBytes, filled);
      }
    }
  }

  // `part` counts the block's tiles of weights along the depth.
  __device__ int weight_depth(unsigned part) const {
    return Source::weight_offset(first_slice_ + part / kTaps, part % kTaps);
  }

  static __device__ int column_group(Tile tile, int share) {
    return (tile.first_column + share * (kColumns / kPair)) / (4 * Config::kStrip);
  }

  // Each block of a pair fetches half of the tile for both.
  __device__ void load_part(Tile tile, int part, int stage, Barrier filled) const {
    const int share = kPair > 1 ? rank_ : 0;
    load_shuffled_columns<kPair>(
        base_ + kWeightsAt + stage * kWeightBytes + share * (kWeightBytes / kPair), weights_,
        filled, weight_depth(part), column_group(tile, share));
  }

  // Brings what does not fit the ring as far as L2. Blocks with the same columns share the work.
  __device__ void prefetch_parts(Tile tile, int parts) const {
    const int per_column = Config::kRowsFirst ? gridDim.x : gridDim.x / (kSplits * kColumnTiles);
    const int sharers = max(min(int(row_groups_) * kPair, per_column), 1);
#pragma unroll 1
    for (int part = Config::kWeightStages + tile.row; part < parts; part += sharers) {
      for (int share = 0; share < kPair; ++share) {
        prefetch_shuffled_columns(weights_, weight_depth(part), column_group(tile, share));
      }
    }
  }

  // Constant weights start to arrive while the kernel before is still running.
  __device__ void load_weights() const {
    if constexpr (!Config::kWeightsAreConstant) wait_for_inputs();
    if constexpr (kKeepsWeights) {
      keep_weights(slices_ * kTaps);
    } else {
      stream_weights(slices_ * kTaps);
    }
  }

  __device__ void keep_weights(int parts) const {
    const Barrier filled = weight_ring().claim(parts * kWeightBytes);
#pragma unroll 1
    for (int part = 0; part < parts; ++part) load_part(tile_at(0), part, part, filled);
  }

  __device__ void stream_weights(int parts) const {
    WeightRing ring = weight_ring();
    for (unsigned ordinal = 0; has_tile(ordinal); ++ordinal) {
      const Tile tile = tile_at(ordinal);
#pragma unroll 1
      for (int part = 0; part < parts; ++part, ring.advance()) {
        if (ordinal == 0 && part == Config::kWeightStages) prefetch_parts(tile, parts);
        load_part(tile, part, ring.stage, ring.claim(kWeightBytes));
      }
    }
    // The other block's warps still signal this one's barriers, so it must outlast them.
    if constexpr (kPair > 1) ring.drain();
  }

  // ---- The consumers ----

  static __device__ void release(Barrier emptied) {
    if (threadIdx.x % 32 == 0) emptied.arrive();
  }

  static __device__ void release_weights(Barrier emptied) {
    if constexpr (kPair > 1) {
      if (threadIdx.x % 32 < kPair) emptied.arrive_in_block(threadIdx.x % 32);
    } else if constexpr (!kKeepsWeights) {
      release(emptied);
    }
  }

  static __device__ void multiply_part(Sums& sums, Descriptor a, Descriptor b, bool is_first) {
#pragma unroll
    for (int depth = 0; depth < kRowBytes; depth += 32) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        Config::multiply(sums[block], (a + (block * Source::kBlockBytes + depth)).bits(),
                         (b + depth).bits(), !is_first || depth > 0);
      }
    }
  }

  // One group of products stays in flight, so a stage is given back a step after it is read.
  __device__ void multiply_tile(Sums& sums, int group, unsigned ordinal) const {
    const Descriptor first_a = Descriptor::of<kRowBytes>(
        base_ + (kAlternates ? 0 : group * kBlocks * Source::kBlockBytes), Source::kGroupPitch);
    const Descriptor first_b = Descriptor::of<kRowBytes>(base_ + kWeightsAt, 8 * kRowBytes);
    SliceRing slices = slice_ring(ordinal * slices_);
    WeightRing weights = weight_ring(ordinal * slices_ * kTaps);
    Barrier last_slice = slices.emptied();
    Barrier last_weights = weights.emptied();

    if constexpr (kAlternates) turn(group).wait(ordinal / 2 - (group == 0));
#pragma unroll 1
    for (int slice = 0; slice < slices_; ++slice, slices.advance()) {
      const Descriptor a = first_a + slices.stage * kSliceBytes;
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const int stage = kKeepsWeights ? slice * kTaps + tap : weights.stage;
        if constexpr (!kKeepsWeights) weights.wait();
        if (tap == 0) slices.wait();
        if (tap == 0 || !kKeepsWeights) wgmma_begin();
        multiply_part(sums, a + Source::tap_offset(tap), first_b + stage * kWeightBytes,
                      slice == 0 && tap == 0);
        if (kKeepsWeights && tap + 1 < kTaps) continue;
        wgmma_commit();
        wgmma_wait<1>();
        if (slice > 0 && (tap == 0 || kKeepsWeights)) release(last_slice);
        if (slice > 0 || tap > 0) release_weights(last_weights);
        last_weights = weights.emptied();
        weights.advance();
      }
      last_slice = slices.emptied();
    }
    if constexpr (kAlternates) release(turn(1 - group));
    wgmma_wait<0>();
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) pin(sums[block]);
    if constexpr (!Config::kOneTileEach) release(last_slice);
    if constexpr (!Config::kOneTileEach || kPair > 1) release_weights(last_weights);
  }

  template <typename Epilogue>
  __device__ void consume(const Epilogue& epilogue, unsigned warp) const {
    const int group = kGroups > 1 ? warp / 4 : 0;
    const Split split(base_ + kInboxAt, sums_delivered(), rank_, warp);
    const auto row_of = [&](Tile tile, int r) {
      const int row = source_.row_of(tile.row, (kAlternates ? 0 : group * kBlocks) + r / 2,
                                     warp % 4 * 16 + r % 2 * 8 + threadIdx.x % 32 / 4);
      return kSplits == 1 || split.owns(r) ? row : -1;
    };
    if constexpr (kKeepsWeights) weight_ring().wait();

    for (unsigned ordinal = kAlternates ? group : 0; has_tile(ordinal);
         ordinal += 1 + kAlternates) {
      const Tile tile = tile_at(ordinal);
      TileWriter<Config, Epilogue> writer(epilogue, tile.first_column,
                                          [&](int r) { return row_of(tile, r); });
      wait_for_inputs();
      writer.prefetch();

#if __CUDACC_VER_MAJOR__ < 13
      Sums sums = {};  // or CUDA 12's assembler waits for each product before the next
#else
      Sums sums;
#endif
      multiply_tile(sums, group, ordinal);
      if constexpr (kSplits > 1) split.exchange(sums);
      writer.write(sums);
    }
  }

  const Source& source_;
  const TensorMap* weights_;
  unsigned row_groups_;  // of as many tiles as a pair has blocks
  unsigned base_;
  unsigned rank_;
  unsigned first_slice_;
  int slices_;  // of each tile
};
