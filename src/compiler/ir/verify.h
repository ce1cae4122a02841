#pragma once

#include "compiler/ir/graph.h"

namespace ingot {

// Raises INGOT_INTERNAL, naming the node, if its operands or results break the rules of ops.h.
// Sizes that must agree are faulted only when they are known to differ.
void verify(const Node& node);

// Also checks that every value is defined before it is used.
void verify(const Graph& graph);

}  // namespace ingot
