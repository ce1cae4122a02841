// Reads the JSON of PyTorch's export schema, version 8.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/source.h"

namespace ingot::frontend {

// A tensor in a .pt2 file's index of weights or constants.
struct WeightEntry {
  std::string name;
  std::string file;
  bool is_pickled = false;
  TensorMeta meta;
};

std::vector<WeightEntry> read_weight_index(std::string_view json);

}  // namespace ingot::frontend
