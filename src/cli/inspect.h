#pragma once

#include "ingot/ingot.hpp"

namespace ingot::cli {

// Prints what a new file leaves to PyTorch, and any other warnings, on standard error.
void print_warnings(const Model& model);

}  // namespace ingot::cli
