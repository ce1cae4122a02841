// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>

#include "ingot/ingot.hpp"

namespace ingot::cli {

bool is_npy(std::string_view file);
// Gives a row-major tensor, from either order of axes and either order of bytes.
Tensor read_npy(std::string_view file);
// NumPy has no bfloat16, so that is written as float32.
void write_npy(const Tensor& tensor, const std::string& path);

}  // namespace ingot::cli
