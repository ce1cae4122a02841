// Matmuls and convolutions as lowering would hand them to the CUDA back end.
#pragma once

#include <optional>

#include "compiler/backend.h"

namespace ingot::testing {

struct Finish {
  bool bias = true;
  bool residual = false;
  std::optional<ScalarFn> activation;
  bool gives_halves = false;  // an integer product otherwise gives codes like its input's
};

struct ConvShape {
  Size batch;
  int64_t channels;
  Size height;
  Size width;
  int64_t out_channels;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  std::optional<int64_t> pad;  // default: half of the window's reach
};

// Evenly spread over [-scale, scale).
ConstantPtr random_constant(DType dtype, const Ints& shape, float scale, uint32_t seed);

Operation matmul_operation(DType dtype, const Size& rows, int64_t columns, int64_t depth,
                           const Finish& finish = {});
Operation conv_operation(DType dtype, const ConvShape& shape, const Finish& finish = {});

}  // namespace ingot::testing
