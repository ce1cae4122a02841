// A convolution, and its result by plain loops.
#pragma once

#include "cpu_gemm/trial.h"

namespace ingot::cpu_gemm {

struct Layer {
  Ints image;  // [N, C, spatial...]
  int64_t outputs = 0;
  Ints window;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool is_weight = true;
  bool is_dynamic = false;
  DType dtype = DType::kFloat32;
};

Ints weight_shape_of(const Layer& layer);
Value add_conv(Builder& builder, const Layer& layer, Value x, Value weight);
Data convolve(const Layer& layer, const Data& x, const Data& weight);

}  // namespace ingot::cpu_gemm
