#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot {

struct Use {
  const Node* node = nullptr;
  int operand = 0;
};

// Who reads each value of a graph. Nodes that nothing needs are left out.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  // The graph's inputs, the nodes with effects, and whatever those and the roots need, in order.
  const std::vector<NodePtr>& live_nodes() const { return live_nodes_; }
  int position(const Node& node) const { return positions_.at(&node); }  // among those

  const std::vector<Use>& of(Value value) const;  // in order
  bool is_root(Value value) const { return roots_.contains(value); }
  int count(Value value) const;              // being a root counts once
  const Node* only_user(Value value) const;  // null for a root

 private:
  std::vector<NodePtr> live_nodes_;
  std::unordered_map<const Node*, int> positions_;
  std::unordered_map<Value, std::vector<Use>> uses_;
  std::unordered_set<Value> roots_;
};

// Whether `node` belongs in `graph` even if nothing reads its results.
bool is_always_kept(const Node& node, const Graph& graph);

}  // namespace ingot
