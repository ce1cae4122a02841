#include "compiler/passes/rewriter.h"

#include <algorithm>

#include "base/log.h"
#include "compiler/error.h"

namespace ingot {
namespace {

void check_replacement(const char* name, const Node& node, Value replacement) {
  const TensorType& type = node.results.front();
  const bool has_every_result =
      node.results.size() == 1 ||
      (replacement.index == 0 && replacement.node->results.size() == node.results.size());
  if (has_every_result && replacement.dtype() == type.dtype &&
      replacement.rank() == type.shape.size()) {
    return;
  }
  raise(INGOT_INTERNAL, "internal error: the rewrite '{}' replaced {} of {} by {}", name,
        name_of(node.op), to_string(type), to_string(replacement.type()));
}

}  // namespace

void RewriteBudget::spend(const char* name, const Node& node) {
  ++spent;
  // The last one allowed is the one that a bisection is after.
  if (spent == limit) {
    log(INGOT_LOG_INFO, "rewrite %d, the last allowed, is '%s' on %s %s", spent, name,
        name_of(node.op), node.origin ? node.origin->node.c_str() : "");
  }
}

bool is_foldable(const Node& node) {
  if (node.op == Op::kInput || node.op == Op::kState || node.op == Op::kCustom ||
      node.has_effects() || !node.bodies.empty()) {
    return false;
  }
  for (const auto& [name, value] : node.attributes.entries()) {
    const auto* sizes = std::get_if<Sizes>(&value);
    if (sizes != nullptr && !is_static(*sizes)) return false;
  }
  return std::all_of(node.results.begin(), node.results.end(),
                     [](const TensorType& type) { return is_static(type.shape); });
}

Graph rewrite(const Graph& graph, const std::vector<Rewrite>& rewrites, RewriteBudget* budget) {
  Graph result;
  Rewriter(graph, result, rewrites, budget).run();
  return result;
}

Rewriter::Rewriter(const Graph& source, Graph& target, const std::vector<Rewrite>& rewrites,
                   RewriteBudget* budget)
    : Builder(target),
      source_(&source),
      rewrites_(&rewrites),
      budget_(budget),
      original_uses_(source) {}

int Rewriter::use_count(Value value) const {
  const auto found = use_counts_.find(value.node);
  return found != use_counts_.end() ? found->second : 0;
}

bool Rewriter::is_constant(Value value) {
  const auto is_known = [&](Value input) { return constants_.contains(input.node); };
  for (; classified_ < graph().nodes.size(); ++classified_) {
    const Node& node = *graph().nodes[classified_];
    if (std::all_of(node.inputs.begin(), node.inputs.end(), is_known) && is_foldable(node)) {
      constants_.insert(&node);
    }
  }
  return is_known(value);
}

Value Rewriter::clone(const Node& node, std::vector<Value> inputs) {
  Node copy = node;
  copy.inputs = std::move(inputs);
  return add(std::move(copy)).result();
}

void Rewriter::run() {
  graph().guards = source_->guards;
  for (const NodePtr& node : original_uses_.live_nodes()) visit(node);
  finish();
}

void Rewriter::visit(const NodePtr& original) {
  original_ = original.get();
  set_origin(original->origin);
  const Node& node = carry_over(original);
  if (is_always_kept(node, *source_)) add_uses(&node, 1);

  const Value replacement = offer(node);
  for (int i = 0; i < node.results.size(); ++i) {
    const Value result =
        replacement ? replacement.node->result(replacement.index + i) : node.result(i);
    translations_[original->result(i)] = result;
    add_uses(result.node, original_uses_.count(original->result(i)));
  }
  // These uses were counted in advance, when the operands were visited.
  for (Value input : node.inputs) add_uses(input.node, -1);
}

const Node& Rewriter::carry_over(const NodePtr& original) {
  std::vector<Value> inputs;
  inputs.reserve(original->inputs.size());
  for (Value input : original->inputs) inputs.push_back(translate(input));
  if (inputs == original->inputs && original->bodies.empty()) {
    return *graph().nodes.emplace_back(original);
  }
  auto node = std::make_shared<Node>(*original);
  node->inputs = std::move(inputs);
  for (auto& body : node->bodies) {
    body = std::make_shared<const Graph>(rewrite(*body, *rewrites_, budget_));
  }
  return *graph().nodes.emplace_back(std::move(node));
}

Value Rewriter::offer(const Node& node) {
  if (node.results.empty() || (budget_ != nullptr && budget_->is_exhausted())) return {};
  const size_t guard_count = graph().guards.size();
  for (const Rewrite& candidate : *rewrites_) {
    const Value replacement = candidate.apply(*this, node);
    if (replacement && replacement != node.result()) {
      check_replacement(candidate.name, node, replacement);
      if (budget_ != nullptr) budget_->spend(candidate.name, node);
      return replacement;
    }
    graph().guards.resize(guard_count);
  }
  return {};
}

// A node counts as a user of its operands only while something uses it in turn.
void Rewriter::add_uses(const Node* node, int change) {
  std::vector<std::pair<const Node*, int>> pending = {{node, change}};
  while (!pending.empty()) {
    const auto [next, amount] = pending.back();
    pending.pop_back();
    int& count = use_counts_[next];
    const bool was_live = count > 0;
    count += amount;
    if (was_live == (count > 0)) continue;
    for (Value input : next->inputs) pending.emplace_back(input.node, was_live ? -1 : 1);
  }
}

void Rewriter::finish() {
  Graph& target = graph();
  target.inputs = source_->inputs;
  for (GraphInput& input : target.inputs) {
    if (input.updated) input.updated = translate(input.updated);
  }
  target.outputs = source_->outputs;
  for (GraphOutput& output : target.outputs) output.value = translate(output.value);
  for (const auto& [name, value] : source_->state_updates) {
    target.state_updates[name] = translate(value);
  }
  std::erase_if(target.nodes, [&](const NodePtr& node) { return use_count(node->result()) == 0; });
}

}  // namespace ingot
