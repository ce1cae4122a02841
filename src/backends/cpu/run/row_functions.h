// The vector code behind the general kernels, on rows of floats. Pitches are in elements.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/dtype.h"
#include "base/op_kinds.h"

namespace ingot::cpu {

struct FloatBlock {
  const float* data;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
};

struct SoftmaxOptions {
  bool is_log;
  bool zero_empty_rows;
};

struct NormOptions {
  const float* weight;
  const float* bias;
  double epsilon;
  bool is_centered;
};

// The taps of one output pixel that lie inside the image, along three axes.
struct PoolWindow {
  const void* first;  // its channels are contiguous
  int64_t counts[3];
  int64_t strides[3];
};

// A result for each row, or for each column. The block is not empty, and a mean is left as a sum.
INGOT_DECLARE_PER_ISA(void reduce_rows(Reduction reduction, const FloatBlock& x, float* results))
INGOT_DECLARE_PER_ISA(void reduce_columns(Reduction reduction, const FloatBlock& x, float* results))

// The dot product of each row with `vector`.
INGOT_DECLARE_PER_ISA(void dot_rows(const FloatBlock& x, const float* vector, float* results))

// `y` may be `x`.
INGOT_DECLARE_PER_ISA(void softmax_rows(const FloatBlock& x, const SoftmaxOptions& options,
                                        float* y, int64_t y_pitch))
INGOT_DECLARE_PER_ISA(void norm_rows(const FloatBlock& x, const NormOptions& options, float* y,
                                     int64_t y_pitch))

// For float32 and the half types.
INGOT_DECLARE_PER_ISA(void pool_pixel(Reduction reduction, DType dtype, const PoolWindow& window,
                                      int64_t channels, float* results))

}  // namespace ingot::cpu
