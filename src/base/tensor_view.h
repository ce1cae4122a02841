#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace ingot {

// Memory with concrete sizes. The stride of an axis of size one means nothing.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  int rank = 0;
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};  // in elements

  int64_t element_count() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }
};

}  // namespace ingot
