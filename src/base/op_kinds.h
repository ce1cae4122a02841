// Choices within an operation, shared by the IR and the kernels. Files store the numbers.
#pragma once

#include <cstdint>

namespace ingot {

enum class Reduction : int64_t {
  kNone = 0,  // scatter only: overwrite
  kSum = 1,
  kProduct = 2,
  kMax = 3,  // passes NaN on; on bool, "any"
  kMin = 4,
  kMean = 5,
};

// Gates are in PyTorch's order.
enum class Cell : int64_t { kLstm = 0, kGru = 1, kTanh = 2, kRelu = 3 };

}  // namespace ingot
