// How eager PyTorch laid out a tensor for the example inputs, which decides what aliases what.
#pragma once

#include "compiler/frontend/source.h"
#include "compiler/frontend/symbols.h"

namespace ingot::frontend {

struct EagerLayout {
  Ints sizes;
  Ints strides;
  int64_t offset = 0;

  EagerLayout(const TensorMeta& meta, Symbols& symbols);

  // Axes from outermost to innermost. Those of size one keep their places.
  Ints order() const;
  // Whether the elements fill a block of memory, in `order()`.
  bool is_dense() const;
  bool has_same_strides(const EagerLayout& other) const;
  // Whether Tensor.view could give the tensor `shape`.
  bool can_view_as(const Ints& shape) const;
};

}  // namespace ingot::frontend
