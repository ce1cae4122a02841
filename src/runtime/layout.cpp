#include "runtime/layout.h"

namespace ingot {
namespace {

// Addresses are worked out in unsigned numbers, where a caller's wild stride merely wraps round.
uintptr_t element_bytes(const ingot_tensor& tensor) {
  return size_of(static_cast<DType>(tensor.dtype));
}

uintptr_t step_bytes(const ingot_tensor& tensor, int axis) {
  const auto stride = static_cast<uintptr_t>(tensor.strides[axis]);
  return (tensor.strides[axis] < 0 ? -stride : stride) * element_bytes(tensor);
}

// If memory is cut into rows of `pitch` bytes, how many neighbouring columns the tensor spans.
uintptr_t width_within(const ingot_tensor& tensor, uintptr_t pitch) {
  uintptr_t width = element_bytes(tensor);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const uintptr_t step = step_bytes(tensor, axis);
    if (step % pitch != 0) width += step * (tensor.shape[axis] - 1);
  }
  return width;
}

// Whether the two are different columns of the same rows, as the halves of a split are.
bool are_interleaved(const ingot_tensor& a, const ingot_tensor& b, uintptr_t pitch) {
  if (pitch == 0) return false;
  const uintptr_t b_column =
      (extent_of(b).begin % pitch + pitch - extent_of(a).begin % pitch) % pitch;
  return width_within(a, pitch) <= b_column && b_column + width_within(b, pitch) <= pitch;
}

}  // namespace

TensorView to_view(const ingot_tensor& tensor) {
  TensorView view = {tensor.data, static_cast<DType>(tensor.dtype), tensor.rank};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    view.shape[axis] = tensor.shape[axis];
    view.strides[axis] = tensor.strides[axis];
  }
  return view;
}

void describe(const TensorView& view, ingot_device device, ingot_tensor& tensor) {
  tensor.data = view.data;
  tensor.device = device;
  tensor.dtype = static_cast<int32_t>(view.dtype);
  tensor.rank = view.rank;
  for (int axis = 0; axis < view.rank; ++axis) {
    tensor.shape[axis] = view.shape[axis];
    tensor.strides[axis] = view.strides[axis];
  }
}

bool has_type(const ingot_tensor& tensor, const TensorView& view) {
  if (tensor.dtype != static_cast<int32_t>(view.dtype) || tensor.rank != view.rank) return false;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (tensor.shape[axis] != view.shape[axis]) return false;
  }
  return true;
}

bool has_strides(const ingot_tensor& tensor, const TensorView& view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1 && tensor.strides[axis] != view.strides[axis]) return false;
  }
  return true;
}

bool is_empty(const ingot_tensor& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 0) return true;
  }
  return false;
}

bool repeats_elements(const ingot_tensor& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] == 0) return !is_empty(tensor);
  }
  return false;
}

Extent extent_of(const ingot_tensor& tensor) {
  if (is_empty(tensor)) return {};
  const auto first = reinterpret_cast<uintptr_t>(tensor.data);
  Extent extent = {first, first + element_bytes(tensor)};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const uintptr_t span = step_bytes(tensor, axis) * (tensor.shape[axis] - 1);
    if (tensor.strides[axis] < 0) {
      extent.begin -= span;
    } else {
      extent.end += span;
    }
  }
  return extent;
}

bool may_overlap(const ingot_tensor& a, const ingot_tensor& b) {
  if (!extent_of(a).meets(extent_of(b))) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (are_interleaved(a, b, step_bytes(a, axis))) return false;
  }
  return true;
}

}  // namespace ingot
