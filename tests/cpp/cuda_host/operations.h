// Operations as lowering would hand them to the back end.
#pragma once

#include <string_view>

#include "compiler/backend.h"

namespace ingot::testing {

// An epilogue has a letter for each stage: add a (b)ias, add a (r)esidual, rel(u), (g)elu, or
// multiply by the operation's (o)wn result.
Operation matmul(DType dtype, const Size& rows, int64_t columns, int64_t depth,
                 std::string_view epilogue = "");
Operation batched_matmul(DType dtype, int64_t rows, int64_t columns, int64_t depth);

struct ConvSpec {
  Shape image;
  int64_t out_channels;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  int64_t dilation = 1;
};
Operation conv(DType dtype, const ConvSpec& spec, std::string_view epilogue = "");

Operation attention(DType dtype, const Shape& queries, int64_t groups, int64_t keys, bool causal);

}  // namespace ingot::testing
