// The tables of metadata.fbs, and plain ways to read them.
#pragma once

#include <cstdint>
#include <span>

#include "base/scalar.h"
#include "base/tensor_view.h"
#include "format/metadata_generated.h"

namespace ingot::format {

// An absent vector reads as empty.
template <typename T>
std::span<const T> items(const flatbuffers::Vector<T>* vector) {
  if (vector == nullptr) return {};
  return {vector->data(), vector->size()};
}

template <typename T>
std::span<const T> items(const flatbuffers::Vector<const T*>* vector) {
  if (vector == nullptr) return {};
  return {reinterpret_cast<const T*>(vector->Data()), vector->size()};
}

inline std::span<const ScalarInstr> program_of(const fb::Step& step) {
  static_assert(sizeof(fb::Scalar) == sizeof(ScalarInstr));
  const auto scalars = items(step.program());
  return {reinterpret_cast<const ScalarInstr*>(scalars.data()), scalars.size()};
}

// Sets all of `view` but its data.
inline void read_layout(const fb::Tensor& tensor, const int64_t* sizes, TensorView& view) {
  const auto shape = items(tensor.shape());
  const auto strides = items(tensor.strides());
  view.dtype = static_cast<DType>(tensor.dtype());
  view.rank = static_cast<int>(shape.size());
  for (int axis = 0; axis < view.rank; ++axis) {
    view.shape[axis] = sizes[shape[axis]];
    view.strides[axis] = sizes[strides[axis]];
  }
}

// How many bytes of its buffer a view needs if it begins `offset` elements in: zero if it is empty,
// and negative if a size is negative or too large.
int64_t bytes_reached(const TensorView& view, int64_t offset);

}  // namespace ingot::format
