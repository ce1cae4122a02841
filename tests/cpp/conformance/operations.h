// Takes a graph through the CUDA back end without running it.
#pragma once

#include "compiler/backend.h"

namespace ingot::conformance {

// They choose Ingot's own kernels by their estimates, for sm_90 if there is no GPU.
CompileOptions gpu_options();

void build_for(const Graph& graph, const std::string& target);

// What the back end is asked to find kernels for.
std::vector<Operation> operations_of(const Graph& graph);

}  // namespace ingot::conformance
