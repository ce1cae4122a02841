// Reads the JSON of PyTorch's export schema, version 8.
#pragma once

#include <set>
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

struct CondensedProgram {
  std::string json;  // reads as the same program, but quotes none of the model's source code
  std::set<std::string> outside_state_dict;  // plain tensors, and buffers that are not persistent
};

// Of JSON that `read_program_json` has accepted.
CondensedProgram condense_program(std::string_view json);

}  // namespace ingot::frontend
