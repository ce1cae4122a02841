// Divides an epilogue into what a library can fuse, relu(result + bias + residual), and the rest.
#pragma once

#include <optional>

#include "compiler/backend.h"

namespace ingot::cuda {

struct EpilogueSplit {
  // Both have the result's shape, and the dtype of the operation's first input, as the library's
  // result does.
  std::optional<TensorRef> bias;  // varies along the channel axis only
  std::optional<TensorRef> residual;
  bool has_relu = false;

  // A map whose input 0 is the library's result. Empty if that is the operation's.
  ScalarProgram rest;
  std::vector<TensorRef> rest_inputs;  // from input 1 on
};

// Without `fuses`, it is all left to the rest.
EpilogueSplit split_epilogue(const Operation& operation, int channel_axis, bool fuses);

}  // namespace ingot::cuda
