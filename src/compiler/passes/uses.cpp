#include "compiler/passes/uses.h"

#include <algorithm>

namespace ingot {
namespace {

bool acts_on_host(const Node& node) {
  if (node.op == Op::kHostCall) return true;
  for (const auto& body : node.bodies) {
    for (const NodePtr& inner : body->nodes) {
      if (acts_on_host(*inner)) return true;
    }
  }
  return false;
}

}  // namespace

bool is_always_kept(const Node& node, const Graph& graph) {
  if (node.op == Op::kState) return graph.state_updates.contains(node.get(attr::kName));
  return node.op == Op::kInput || node.has_effects() || acts_on_host(node);
}

Uses::Uses(const Graph& graph) {
  std::unordered_set<const Node*> needed;
  for (Value root : graph.roots()) {
    roots_.insert(root);
    needed.insert(root.node);
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!needed.contains(node->get()) && !is_always_kept(**node, graph)) continue;
    live_nodes_.push_back(*node);
    for (Value input : (*node)->inputs) needed.insert(input.node);
  }
  std::reverse(live_nodes_.begin(), live_nodes_.end());

  for (int position = 0; position < live_nodes_.size(); ++position) {
    const Node* node = live_nodes_[position].get();
    positions_[node] = position;
    for (int i = 0; i < node->inputs.size(); ++i) uses_[node->inputs[i]].push_back({node, i});
  }
}

const std::vector<Use>& Uses::of(Value value) const {
  static const std::vector<Use> kNone;
  const auto found = uses_.find(value);
  return found != uses_.end() ? found->second : kNone;
}

int Uses::count(Value value) const {
  return static_cast<int>(of(value).size()) + (is_root(value) ? 1 : 0);
}

const Node* Uses::only_user(Value value) const {
  return count(value) == 1 && !is_root(value) ? of(value).front().node : nullptr;
}

}  // namespace ingot
