// The elements of dense host tensors, whatever their dtype.
#pragma once

#include <cstddef>

#include "ingot/ingot.hpp"

namespace ingot::cli {

bool is_floating(int dtype);
double get_element(const Tensor& tensor, size_t index);
void set_element(const Tensor& tensor, size_t index, double value);  // which its dtype can hold
Tensor converted(const Tensor& tensor, ingot_dtype dtype);

}  // namespace ingot::cli
