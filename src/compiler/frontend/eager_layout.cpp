#include "compiler/frontend/eager_layout.h"

#include <algorithm>

#include "compiler/ir/builder.h"

namespace ingot::frontend {

EagerLayout::EagerLayout(const TensorMeta& meta, Symbols& symbols)
    : offset(symbols.example(meta.offset)) {
  for (const SourceSize& size : meta.sizes) sizes.push_back(symbols.example(size));
  for (const SourceSize& stride : meta.strides) strides.push_back(symbols.example(stride));
  strides.resize(sizes.size());
}

Ints EagerLayout::order() const {
  Ints order = identity_order(static_cast<int>(sizes.size()));
  Ints places;
  for (const int64_t axis : order) {
    if (sizes[axis] == 0 || (sizes[axis] > 1 && strides[axis] == 0)) return order;
    if (sizes[axis] > 1) places.push_back(axis);
  }
  Ints sorted = places;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

bool EagerLayout::is_dense() const {
  if (std::count(sizes.begin(), sizes.end(), 0) > 0) return true;
  const Ints axes = order();
  int64_t expected = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (sizes[*axis] != 1 && strides[*axis] != expected) return false;
    expected *= sizes[*axis];
  }
  return true;
}

bool EagerLayout::has_same_strides(const EagerLayout& other) const {
  if (sizes != other.sizes) return false;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

// Wherever memory breaks between two axes, `shape` must have a boundary too.
bool EagerLayout::can_view_as(const Ints& shape) const {
  if (std::count(sizes.begin(), sizes.end(), 0) > 0) return true;
  Ints boundaries = {1};
  for (size_t axis = shape.size(); axis-- > 0;) {
    boundaries.push_back(boundaries.back() * shape[axis]);
  }
  int64_t inner_count = 1;
  int64_t next_stride = 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] == 1) continue;
    const bool breaks = strides[axis] != next_stride;
    if (breaks && std::count(boundaries.begin(), boundaries.end(), inner_count) == 0) return false;
    inner_count *= sizes[axis];
    next_stride = strides[axis] * sizes[axis];
  }
  return true;
}

}  // namespace ingot::frontend
