#include "compiler/passes/rewriter.h"

#include <algorithm>

#include "base/log.h"
#include "compiler/error.h"

namespace ingot {
namespace {

void check_replacements(const char* name, const Node& node, const std::vector<Value>& values) {
  expect(values.size() == node.results.size(), "a replacement for each result");
  for (int i = 0; i < values.size(); ++i) {
    const Value result = node.result(i);
    if (values[i].dtype() == result.dtype() && values[i].rank() == result.rank()) continue;
    raise(INGOT_INTERNAL, "internal error: the rewrite '{}' replaced {} of {} by {}", name,
          name_of(node.op), to_string(result.type()), to_string(values[i].type()));
  }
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

const Rewriter::Facts& Rewriter::facts(Value value) {
  while (!facts_.contains(value.node)) {
    const Node& node = *graph().nodes.at(facts_.size());
    Facts found{is_foldable(node), 0};
    for (Value input : node.inputs) {
      const Facts& known = facts_.at(input.node);
      found.is_constant &= known.is_constant;
      found.depth = std::max(found.depth, known.depth + 1);
    }
    facts_[&node] = found;
  }
  return facts_.at(value.node);
}

bool Rewriter::is_constant(Value value) {
  return facts(value).is_constant;
}

int Rewriter::depth(Value value) {
  return facts(value).depth;
}

Value Rewriter::results(std::vector<Value> values) {
  replacements_ = std::move(values);
  return replacements_.front();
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

  offer(node);
  for (int i = 0; i < node.results.size(); ++i) {
    const Value result = replacements_.empty() ? node.result(i) : replacements_[i];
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

void Rewriter::offer(const Node& node) {
  replacements_.clear();
  if (node.results.empty() || (budget_ != nullptr && budget_->is_exhausted())) return;
  const size_t guard_count = graph().guards.size();
  for (const Rewrite& candidate : *rewrites_) {
    const Value replacement = candidate.apply(*this, node);
    if (replacement && replacement != node.result()) {
      if (replacements_.empty()) replacements_ = {replacement};
      check_replacements(candidate.name, node, replacements_);
      if (budget_ != nullptr) budget_->spend(candidate.name, node);
      return;
    }
    replacements_.clear();
    graph().guards.resize(guard_count);
  }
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
