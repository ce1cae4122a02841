// Rounds weights to integer codes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/constant.h"

namespace ingot {

// The operands of a kQuantizedMatMul.
struct GroupedWeight {
  ConstantPtr codes;
  ConstantPtr scales;
  ConstantPtr offsets;
  int bits = 0;
};

// `weight` is [N, K], and `group_size` is even and divides K. `importance` weighs each column's
// squared error, and may be empty. Gives none if a weight is not finite.
std::optional<GroupedWeight> round_in_groups(const Constant& weight, int bits, int group_size,
                                             std::span<const float> importance, int threads);

// How a tensor is held in 8 bits: a value is (code - zero) * step. Of each there is one for the
// whole tensor, or one for each channel.
struct Coding {
  DType dtype = DType::kUInt8;
  std::vector<float> step;
  std::vector<float> zero;
  int axis = 0;  // of the channels

  friend bool operator==(const Coding&, const Coding&) = default;
};

// A layer's result is the integer product with `codes`, times `scales`, plus `shifts`.
struct IntegerWeight {
  ConstantPtr codes;
  ConstantPtr scales;
  ConstantPtr shifts;
};

// `weight` has a row for each result, and its last axis runs along the channels of an input that is
// held in `input`. The shifts make the result exact where each channel is at its `mean`, or at zero
// if that is empty.
//
// AVX2 is fastest when it can add products in 16 bits. With a `run` of 4, 8 or 16 columns, it can:
// in each aligned run, the codes of one sign in the even pairs sum to at most 128 in size, and so
// do those in the odd pairs. A `run` of zero sets no limit.
IntegerWeight round_by_rows(const Constant& weight, const Coding& input,
                            std::span<const float> mean, int run);

}  // namespace ingot
