// Questions about where a caller's tensor lies in memory.
#pragma once

#include <cstdint>

#include "base/tensor_view.h"
#include "ingot/types.h"

namespace ingot {

TensorView to_view(const ingot_tensor& tensor);
void describe(const TensorView& view, ingot_device device, ingot_tensor& tensor);

bool has_type(const ingot_tensor& tensor, const TensorView& view);  // its dtype and shape
// Of tensors with the same shape.
bool has_strides(const ingot_tensor& tensor, const TensorView& view);
bool is_empty(const ingot_tensor& tensor);
bool repeats_elements(const ingot_tensor& tensor);  // as an expanded tensor does

// The addresses from a tensor's lowest byte to just past its highest.
struct Extent {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool meets(const Extent& other) const { return begin < other.end && other.begin < end; }
};
Extent extent_of(const ingot_tensor& tensor);

// False only if the two surely have no byte in common.
bool may_overlap(const ingot_tensor& a, const ingot_tensor& b);

}  // namespace ingot
