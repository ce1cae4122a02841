#pragma once

#include <unordered_set>

#include "compiler/ir/graph.h"

namespace ingot {

// Two nodes are alike if they compute the same thing from the same operands.
struct AlikeNodes {
  size_t operator()(const Node* node) const;
  bool operator()(const Node* a, const Node* b) const;
};

using NodeSet = std::unordered_set<const Node*, AlikeNodes, AlikeNodes>;

}  // namespace ingot
