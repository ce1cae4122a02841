// What the kernels of attention share: their operands, and the keys that a query sees.
#pragma once

#include <algorithm>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/kernels/loop_nest.h"

namespace ingot::cpu {

struct KeyRange {
  int64_t first = 0;
  int64_t end = 0;  // never before `first`
};

// A step of attention has q, k and v, and then a mask, or the ranges' firsts and ends, or nothing.
inline constexpr int kRangedInputs = 5;

inline bool has_key_ranges(const Operands& operands) {
  return operands.input_count() == kRangedInputs;
}

// Whether the operands have the dtypes and shapes of attention.
bool suits_attention(const Operands& operands);

inline Tile head_of(const TensorView& tensor, int64_t batch, int64_t head) {
  const int64_t offset = batch * tensor.strides[0] + head * tensor.strides[1];
  return {static_cast<std::byte*>(tensor.data) + offset * size_of(tensor.dtype), tensor.dtype,
          tensor.strides[2], tensor.strides[3]};
}

// Cut to the keys that there are. Without ranges it is all of them.
inline KeyRange key_range(const Operands& operands, int64_t batch, int64_t query) {
  const int64_t keys = operands.input(1).shape[2];
  if (!has_key_ranges(operands)) return {0, keys};
  const auto read = [&](const TensorView& bounds) {
    return static_cast<const int64_t*>(
        bounds.data)[batch * bounds.strides[0] + query * bounds.strides[1]];
  };
  const int64_t first = std::clamp<int64_t>(read(operands.input(3)), 0, keys);
  return {first, std::clamp(read(operands.input(4)), first, keys)};
}

}  // namespace ingot::cpu
