// Converts one exported program, from its inputs to its outputs, into a graph.
#pragma once

#include <string>
#include <vector>

#include "compiler/frontend/source.h"
#include "compiler/frontend/weights.h"
#include "compiler/partition/support.h"

namespace ingot::frontend {

struct ConvertedVariant {
  Graph graph;
  std::vector<Placement> placements;
  std::string signature;  // JSON: how arguments and results nest
  std::vector<std::string> warnings;
  bool found_new_state = false;  // if so, every variant must be converted again
};

ConvertedVariant convert_variant(const SourceProgram& source, WeightPool& weights,
                                 Requests& requests);

}  // namespace ingot::frontend
