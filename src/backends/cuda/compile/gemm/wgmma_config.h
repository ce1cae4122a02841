// The choices that make one kernel out of kernels/gemm/wgmma_gemm.cuh.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/compile/gemm/problem.h"

namespace ingot::cuda::gemm {

enum class SourceKind : uint8_t { kMatrix, kIm2col, kPatch };  // see wgmma_sources.cuh

struct WgmmaConfig {
  SourceKind source = SourceKind::kMatrix;
  int row_bytes = 128;  // of depth in one slice
  int groups = 1;       // warpgroups that multiply
  int blocks = 1;       // of 64 rows, for each of them
  int columns = 64;
  // The two groups take turns with whole tiles, so that one's epilogue hides behind the other's
  // products. Otherwise they share a tile of twice the height.
  bool alternates = false;
  int splits = 1;  // blocks of a cluster that each take a part of the depth
  int pair = 1;    // 2: a cluster of two blocks takes adjacent rows and loads their weights once
  bool keeps_weights = false;  // a block stays with its columns and loads their weights once
  // How many blocks should fit on a multiprocessor. With two, the next kernel can also start early.
  int residents = 1;
  int slice_stages = 2;
  int weight_stages = 2;

  int tile_blocks() const { return blocks * (alternates ? 1 : groups); }
  int sum_registers() const { return blocks * columns / 2; }
  // Whether the producer's warpgroup hands its registers to the others.
  bool trades_registers() const { return groups == 2 && residents == 1 && sum_registers() > 96; }
  int threads() const { return 128 * groups + (trades_registers() ? 128 : 64); }
  int register_limit() const;
  int free_registers() const { return register_limit() - sum_registers(); }
  std::string name() const;
};

// What follows from a choice, for one problem.
struct WgmmaLayout {
  WgmmaLayout(const Problem& problem, const WgmmaConfig& config);

  int strip;  // see kernels/gemm/epilogue.cuh
  int slice_depth;
  int slices;
  int own_slices;  // the most that one block of a split has
  int taps_per_slice;
  int patch_height = 0;
  int patch_width = 0;
  int block_bytes;

  int64_t column_tiles;
  Size row_tiles;
};

int64_t shared_bytes(const WgmmaConfig& config, const WgmmaLayout& layout);

// How far past the image's last pixel the last window begins. Axis 0 is y.
Size upper_corner(const Problem& problem, int axis);

// The grid: a block for each tile, or as many as stay resident, which then loop.
Size block_count(const WgmmaConfig& config, const WgmmaLayout& layout, const Target& target);

// Every choice that can run the problem.
std::vector<WgmmaConfig> wgmma_configs(const Problem& problem, const Target& target);

double estimate_seconds(const Problem& problem, const WgmmaConfig& config, const Target& target);

}  // namespace ingot::cuda::gemm
