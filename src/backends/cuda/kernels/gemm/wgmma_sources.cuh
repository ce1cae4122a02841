// The ways in which the copy engine brings operands to the wgmma kernel.
//
// A source cuts the depth into slices of one shared-memory row each. One loaded slice serves kTaps
// tiles of weights. A tile of rows is kTileBlocks blocks of 64, which lie kBlockBytes apart.
#pragma once

#include "gemm/window.cuh"
#include "hopper.cuh"

// The weights' map splits the columns into four axes, in the order that gives `column_at`'s
// shuffle. `group` runs along the outermost. With kCopies above one, the tile goes to that many
// blocks of the cluster.
template <int kCopies>
__device__ __forceinline__ void load_shuffled_columns(unsigned to, const TensorMap* map,
                                                      Barrier done, int depth, int group) {
  if constexpr (kCopies == 1) {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, 0, 0, 0, %4}], [%2];" ::"r"(to),
        "l"(map), "r"(done.address), "r"(depth), "r"(group)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%3, 0, 0, 0, %4}], [%2], %5;" ::"r"(to),
        "l"(map), "r"(done.address), "r"(depth), "r"(group),
        "h"(static_cast<unsigned short>((1 << kCopies) - 1))
        : "memory");
  }
}

__device__ __forceinline__ void prefetch_shuffled_columns(const TensorMap* map, int depth,
                                                          int group) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, 0, 0, 0, %2}];" ::"l"(map),
               "r"(depth), "r"(group));
}

// What the sources whose tiles are plain runs of rows have in common.
template <typename Config>
struct RowRuns {
  static constexpr int kTaps = 1;
  static constexpr int kBlockBytes = 64 * Config::kRowBytes;
  static constexpr int kLoadedBlockBytes = kBlockBytes;
  static constexpr int kGroupPitch = 8 * Config::kRowBytes;
  static constexpr int kTileRows = 64 * Config::kTileBlocks;

  const TensorMap* map;
  int rows;

  static __device__ int tap_offset(int) { return 0; }

  __device__ int row_of(int tile, int block, int row_in_block) const {
    const int row = tile * kTileRows + block * 64 + row_in_block;
    return row < rows ? row : -1;
  }
};

template <typename Config>
struct MatrixSource : RowRuns<Config> {
  static __device__ int weight_offset(int slice, int) { return slice * Config::kSliceDepth; }

  struct Cursor {
    int row;
    int depth;
  };

  __device__ Cursor begin(int tile, int slice) const {
    return {tile * this->kTileRows, slice * Config::kSliceDepth};
  }

  __device__ void load_next(Cursor& cursor, unsigned to, Barrier done) const {
    load_box(to, this->map, done, cursor.depth, cursor.row);
    cursor.depth += Config::kSliceDepth;
  }
};

// Any window. The copy engine gathers each tap's pixels anew.
template <typename Config, typename Window>
struct Im2colSource : RowRuns<Config> {
  static constexpr int kSlicesPerTap = (Config::kChannels - 1) / Config::kSliceDepth + 1;

  int out_height;
  int out_width;

  // Where a slice overruns the channels, the next tap's weights meet zeros.
  static __device__ int weight_offset(unsigned slice, int) {
    return slice / kSlicesPerTap * Config::kChannels + slice % kSlicesPerTap * Config::kSliceDepth;
  }

  struct Cursor {
    Corner corner;
    int channel;
    int tap_x;
    int tap_y;
  };

  __device__ Cursor begin(int tile, unsigned slice) const {
    const int tap = slice / kSlicesPerTap;
    return {corner_of<Window>(tile * this->kTileRows, out_height, out_width),
            int(slice % kSlicesPerTap) * Config::kSliceDepth, tap % Window::kWidth,
            tap / Window::kWidth};
  }

  __device__ void load_next(Cursor& at, unsigned to, Barrier done) const {
    load_im2col(to, this->map, done, at.channel, at.corner.x, at.corner.y, at.corner.image,
                at.tap_x * Window::kDilationX, at.tap_y * Window::kDilationY);
    at.channel += Config::kSliceDepth;
    if (at.channel < Config::kChannels) return;
    at.channel = 0;
    if (++at.tap_x < Window::kWidth) return;
    at.tap_x = 0;
    ++at.tap_y;
  }
};

// Windows that step by one along x. A block is 8 by 8 pixels, loaded once with its halo; each tap
// reads it through a shifted descriptor, which works because the swizzle depends on the address
// alone.
template <typename Config, typename Window>
struct PatchSource {
  static constexpr int kTaps = Window::kHeight * Window::kWidth;
  static constexpr int kPatchHeight =
      7 * Window::kStrideY + 1 + (Window::kHeight - 1) * Window::kDilationY;
  static constexpr int kPatchWidth = 8 + (Window::kWidth - 1) * Window::kDilationX;
  static constexpr int kLineBytes = kPatchWidth * Config::kRowBytes;
  static constexpr int kGroupPitch = Window::kStrideY * kLineBytes;
  static constexpr int kLoadedBlockBytes = kPatchHeight * kLineBytes;
  static constexpr int kBlockBytes = (kLoadedBlockBytes + 1023) / 1024 * 1024;

  const TensorMap* map;
  int images;
  int out_height;
  int out_width;

  struct Cursor {
    Corner patches[Config::kTileBlocks];
    int channel;
  };

  static __device__ int tap_offset(unsigned tap) {
    return tap / Window::kWidth * Window::kDilationY * kLineBytes +
           tap % Window::kWidth * Window::kDilationX * Config::kRowBytes;
  }

  static __device__ int weight_offset(int slice, int tap) {
    return tap * Config::kChannels + slice * Config::kSliceDepth;
  }

  __device__ Corner first_pixel(int tile, int block) const {
    const unsigned patch = tile * Config::kTileBlocks + block;
    const unsigned across = (out_width + 7) / 8;
    const unsigned down = (out_height + 7) / 8;
    return {static_cast<int>(patch / across / down), static_cast<int>(patch / across % down * 8),
            static_cast<int>(patch % across * 8)};
  }

  __device__ int row_of(int tile, int block, unsigned row_in_block) const {
    const Corner first = first_pixel(tile, block);
    const int y = first.y + row_in_block / 8;
    const int x = first.x + row_in_block % 8;
    const bool exists = first.image < images && y < out_height && x < out_width;
    return exists ? (first.image * out_height + y) * out_width + x : -1;
  }

  __device__ Cursor begin(int tile, int slice) const {
    Cursor cursor;
#pragma unroll
    for (int block = 0; block < Config::kTileBlocks; ++block) {
      cursor.patches[block] = first_pixel(tile, block);
    }
    cursor.channel = slice * Config::kSliceDepth;
    return cursor;
  }

  __device__ void load_next(Cursor& cursor, unsigned to, Barrier done) const {
#pragma unroll
    for (int block = 0; block < Config::kTileBlocks; ++block) {
      const Corner& first = cursor.patches[block];
      load_box(to + block * kBlockBytes, map, done, cursor.channel, first.x - Window::kPadX,
               first.y * Window::kStrideY - Window::kPadY, first.image);
    }
    cursor.channel += Config::kSliceDepth;
  }
};
