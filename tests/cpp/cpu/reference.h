#pragma once

#include <cmath>
#include <vector>

#include "base/op_kinds.h"
#include "cpu/test_tensor.h"

namespace ingot::cpu::testing {

inline Number combined(Reduction reduction, Number total, Number value) {
  switch (reduction) {
    case Reduction::kNone: return value;
    case Reduction::kProduct: return total * value;
    case Reduction::kMax: return std::isnan(total) || total > value ? total : value;
    case Reduction::kMin: return std::isnan(total) || total < value ? total : value;
    default: return total + value;
  }
}

inline Number reduced(Reduction reduction, const std::vector<Number>& values) {
  if (values.empty()) return reduction == Reduction::kMean ? NAN : reduction == Reduction::kProduct;
  Number total = values[0];
  for (size_t k = 1; k < values.size(); ++k) total = combined(reduction, total, values[k]);
  return reduction == Reduction::kMean ? total / values.size() : total;
}

inline std::vector<Number> line_through(const Tensor& x, Ints index, int axis) {
  std::vector<Number> line;
  for (index[axis] = 0; index[axis] < x.shape[axis]; ++index[axis]) line.push_back(x.get(index));
  return line;
}

}  // namespace ingot::cpu::testing
