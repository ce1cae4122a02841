// Rules and steps for the tuned kernels: matrix products, convolutions and attention.
#pragma once

#include <vector>

#include "compiler/backend.h"

namespace ingot::cpu::fast {

// Whether a tuned kernel runs this node, with any epilogue. A product or convolution that none
// takes goes to a plain kernel, and such an attention is decomposed.
bool takes(const Node& node);

// For a node that `takes` accepts.
LayoutRules layout_rules(const Node& node);

Graph after_fusion(const Graph& graph, const CompileOptions& options);

// Asked of every operation. Gives no steps for one that no tuned kernel takes.
std::vector<Step> select(const Operation& operation, const CompileOptions& options);

}  // namespace ingot::cpu::fast
