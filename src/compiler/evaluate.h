// Runs a graph at compile time, through the same back ends and runtime that run a file.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace ingot {

// The graph's outputs for `inputs`, by `build_engine` alone, on the device that `options` names.
std::vector<ConstantPtr> evaluate(const Graph& graph, const std::vector<ConstantPtr>& inputs = {},
                                  const CompileOptions& options = {});

}  // namespace ingot
