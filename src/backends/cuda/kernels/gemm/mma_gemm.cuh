// Matrix products and convolutions on `mma.sync`, for sm_80 and later.
//
// A block computes one tile, with every thread both loading stages ahead and multiplying. The
// generated `Config` mirrors MmaConfig in compile/gemm/mma_tactics.cpp.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/window.cuh"
#include "warp_mma.cuh"

// A source gives the address of 16 bytes of a row, or null where they are zeros, and how many of
// those bytes count.
template <typename T>
struct MatrixRows {
  const T* data;
  int64 pitch;

  __device__ const T* locate(int row) const { return data + row * pitch; }
  __device__ const T* address(const T* row, int depth) const { return row + depth; }
  static __device__ int bytes_at(unsigned) { return 16; }
};

template <typename T, typename Window, int kChannels, int kLiveChannels>
struct WindowRows {
  const T* data;
  int64 image_stride;
  int64 y_stride;
  int64 x_stride;
  unsigned height;
  unsigned width;
  unsigned out_height;
  unsigned out_width;

  __device__ Corner locate(int row) const { return corner_of<Window>(row, out_height, out_width); }

  __device__ const T* address(Corner corner, unsigned depth) const {
    const unsigned tap = depth / kChannels;
    const unsigned y = corner.y + tap / Window::kWidth * Window::kDilationY;
    const unsigned x = corner.x + tap % Window::kWidth * Window::kDilationX;
    if (y >= height || x >= width) return nullptr;
    return data + corner.image * image_stride + y * y_stride + x * x_stride + depth % kChannels;
  }

  static __device__ int bytes_at(unsigned depth) {
    if constexpr (kLiveChannels == kChannels) return 16;
    return min(max((kLiveChannels - int(depth % kChannels)) * int(sizeof(T)), 0), 16);
  }
};

struct GemmExtent {
  int rows;  // of one matrix of the batch
  int columns;
  int depth;
};

template <typename Config, typename Source>
class MmaGemm : Config {
  using Config::kBlocks;   // of 16 rows, for each warp
  using Config::kColumns;  // for each warp
  using Config::kRowBytes;
  using Config::kStages;
  using T = typename Config::Element;
  using Weight = typename Config::Weight;
  using Sums = SumOf<Weight>[kBlocks][kColumns / 2];

  static constexpr int kTileRows = Config::kWarpsDown * kBlocks * 16;
  static constexpr int kTileColumns = Config::kWarpsAcross * kColumns;
  static constexpr int kStageBytes = (kTileRows + kTileColumns) * kRowBytes;
  static constexpr int kSliceDepth = kRowBytes / sizeof(T);
  static constexpr int kChunksPerRow = kRowBytes / 16;
  static constexpr int kRowsPerPass =
      32 * Config::kWarpsDown * Config::kWarpsAcross / kChunksPerRow;
  static constexpr int kRowPasses = kTileRows / kRowsPerPass;
  static constexpr int kColumnPasses = kTileColumns / kRowsPerPass;
  static_assert(kTileRows % kRowsPerPass == 0 && kTileColumns % kRowsPerPass == 0);

 public:
  // Which matrix of the batch the block works on.
  static __device__ unsigned matrix_index(GemmExtent extent) {
    return blockIdx.x / (row_tiles(extent) * column_tiles(extent));
  }

  __device__ MmaGemm(const Source& source, MatrixRows<Weight> weights, GemmExtent extent)
      : source_(source), extent_(extent) {
    extern __shared__ __align__(128) unsigned char shared[];
    base_ = static_cast<unsigned>(__cvta_generic_to_shared(shared));
    first_column_ = blockIdx.x % column_tiles(extent) * kTileColumns;
    first_row_ = blockIdx.x / column_tiles(extent) % row_tiles(extent) * kTileRows;
    const int slices = (extent.depth + kSliceDepth - 1) / kSliceDepth;
    const int part = Config::kSplits > 1 ? blockIdx.z : 0;
    first_slice_ = part * slices / Config::kSplits;
    steps_ = (part + 1) * slices / Config::kSplits - first_slice_;

    // Rows and columns past the end repeat the last one, and are not written.
#pragma unroll
    for (int pass = 0; pass < kRowPasses; ++pass) {
      rows_[pass] = source.locate(min(first_row_ + loaded_row(pass), extent.rows - 1));
    }
#pragma unroll
    for (int pass = 0; pass < kColumnPasses; ++pass) {
      columns_[pass] = weights.locate(
          min(first_column_ + column_at<Config::kStrip>(loaded_row(pass)), extent.columns - 1));
    }
  }

  // The epilogue's rows for this matrix begin at `row_offset`.
  template <typename Epilogue>
  __device__ void run(const Epilogue& epilogue, int row_offset) const {
    release_next_kernel();
    const int warp = threadIdx.x / 32;
    const int warp_row = warp / Config::kWarpsAcross * kBlocks * 16;
    const int warp_column = warp % Config::kWarpsAcross * kColumns;
    TileWriter<Config, Epilogue> writer(epilogue, first_column_ + warp_column, [&](int r) {
      const int row = first_row_ + warp_row + r * 8 + threadIdx.x % 32 / 4;
      return row < extent_.rows ? row_offset + row : -1;
    });
    if constexpr (!Config::kWeightsAreConstant) wait_for_inputs();
    for (int step = 0; step < kStages - 1; ++step) load_weights(step);
    wait_for_inputs();
    for (int step = 0; step < kStages - 1; ++step) load_activations(step);
    writer.prefetch();

    Sums sums = {};
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      __syncthreads();
      load_weights(step + kStages - 1);
      load_activations(step + kStages - 1);
      multiply(sums, stage_at(step), warp_row, kTileRows + warp_column);
    }
    writer.write(sums);
  }

 private:
  static __device__ unsigned row_tiles(GemmExtent extent) {
    return (extent.rows + kTileRows - 1) / kTileRows;
  }
  static __device__ unsigned column_tiles(GemmExtent extent) {
    return (extent.columns + kTileColumns - 1) / kTileColumns;
  }
  static __device__ int loaded_row(int pass) {
    return pass * kRowsPerPass + threadIdx.x / kChunksPerRow;
  }
  // Swizzled, so that eight rows' chunks fall in different banks.
  static __device__ unsigned chunk_at(unsigned row, unsigned chunk) {
    return row * kRowBytes + (chunk ^ row / (128 / kRowBytes) % kChunksPerRow) * 16;
  }

  __device__ unsigned stage_at(unsigned step) const {
    return base_ + step % kStages * kStageBytes;
  }
  __device__ int loaded_depth(int step) const {
    return (first_slice_ + step) * kSliceDepth + threadIdx.x % kChunksPerRow * (16 / sizeof(T));
  }

  __device__ void load_chunk(int step, int row, const void* from, int bytes) const {
    const bool exists = from != nullptr && loaded_depth(step) < extent_.depth;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     stage_at(step) + chunk_at(row, threadIdx.x % kChunksPerRow)),
                 "l"(exists ? from : source_.data), "r"(exists ? bytes : 0)
                 : "memory");
  }

  __device__ void load_weights(int step) const {
    if (step >= steps_) return;
#pragma unroll
    for (int pass = 0; pass < kColumnPasses; ++pass) {
      load_chunk(step, kTileRows + loaded_row(pass), columns_[pass] + loaded_depth(step), 16);
    }
  }

  // Closes the step's group of copies, even an empty one, so that groups can be counted.
  __device__ void load_activations(int step) const {
    if (step < steps_) {
#pragma unroll
      for (int pass = 0; pass < kRowPasses; ++pass) {
        load_chunk(step, loaded_row(pass), source_.address(rows_[pass], loaded_depth(step)),
                   Source::bytes_at(loaded_depth(step)));
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  static __device__ void load_fragments(unsigned (&parts)[4], unsigned address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                 : "r"(address));
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (unsigned& part : parts) {
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(part) : "f"(__uint_as_float(part)));
      }
    }
  }

  // `a_row` and `b_row` are where the warp's operands begin in the stage.
  static __device__ void multiply(Sums& sums, unsigned stage, int a_row, int b_row) {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int chunk = 0; chunk < kChunksPerRow; chunk += 2) {
      unsigned a[kBlocks][4];
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        load_fragments(a[block],
                       stage + chunk_at(a_row + block * 16 + lane % 16, chunk + lane / 16));
      }
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        unsigned b[4];
        load_fragments(
            b, stage + chunk_at(b_row + column + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
#pragma unroll
        for (int block = 0; block < kBlocks; ++block) {
          warp_mma<T>(&sums[block][column / 2], a[block], b[0], b[1]);
          warp_mma<T>(&sums[block][column / 2 + 4], a[block], b[2], b[3]);
        }
      }
    }
  }

  const Source& source_;
  GemmExtent extent_;
  unsigned base_;
  int first_row_;
  int first_column_;
  int first_slice_;
  int steps_;
  decltype(source_.locate(0)) rows_[kRowPasses];
  const Weight* columns_[kColumnPasses];
};
