// Runs a batch of matrix products on every thread, in blocks that fit the caches.
#pragma once

#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu {

// A stretch of the sum: several whole segments, or part of one.
struct Chunk {
  static constexpr int64_t kMaxSegments = 64;

  int64_t first_segment = 0;
  int64_t segments = 0;
  int64_t offset = 0;  // within each segment
  int64_t depth = 0;
};

// Says that for so many rows, counting those just located, every segment starts `step` words after
// that of the row before.
struct EvenRows {
  int64_t count = 0;
  int64_t step = 0;
};

// Where the numbers are. This is all that a convolution and a matmul differ in.
class Factors {
 public:
  // Fills in TileProduct::rows for `count` rows of the left factor, with segments `pitch` apart.
  virtual EvenRows locate(int64_t batch, int64_t row, int count, const Chunk& chunk,
                          const float** rows, int pitch) const = 0;
  // The right factor as [segments * depth, columns]. Not asked for if it was packed at load.
  virtual Tile right(int64_t batch) const = 0;

 protected:
  ~Factors() = default;
};

struct Gemm {
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t segments = 1;
  int64_t depth = 0;  // of a segment

  // How far the results of one batch are from those of the next.
  int64_t batch_rows = 0;
  int64_t batch_columns = 0;

  // The right factor, if it was packed at load with Packer::panel_width.
  const float* panels = nullptr;
  int64_t batch_floats = 0;
};

// Whether a step's own two inputs are float32 and anything that widens to it, or both in pairs.
bool are_factors(const TensorView& left, const TensorView& right);

// Those two inputs in the words that a Packer's multiplier takes.
struct FactorViews {
  TensorView left;
  TensorView right;

  // For a Packer that does not take pairs, a left factor that is in them is to be widened. This
  // gives it its strides, and run_gemm its data.
  static FactorViews of(const KernelCall& call, const Packer& packer);
};

// `factors` reads `views`.
Status run_gemm(const Gemm& gemm, FactorViews& views, const Factors& factors, const Packer& packer,
                const Destination& destination, const KernelCall& call);

}  // namespace ingot::cpu
