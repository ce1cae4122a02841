// Walks a source graph, turning each call into IR nodes or a host call.
#pragma once

#include "compiler/frontend/scope.h"

namespace ingot::frontend {

// The graph's inputs must be bound already.
void convert_graph(Scope& scope);

// For an operator that takes graphs as arguments. Gives false if `node` is no such operator.
bool convert_control_flow(Scope& scope, const SourceNode& node);

}  // namespace ingot::frontend
