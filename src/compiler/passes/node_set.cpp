#include "compiler/passes/node_set.h"

#include "compiler/passes/passes.h"

namespace ingot {
namespace {

void mix(size_t& hash, size_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  hash ^= hash >> 29;
}

void mix_sizes(size_t& hash, const Sizes& sizes) {
  for (const Size& size : sizes) mix(hash, size.constant_part());
}

Value share(Rewriter& rewriter, const Node& node) {
  const bool may_differ =
      node.op == Op::kInput || node.op == Op::kCustom || node.has_effects() || !node.bodies.empty();
  if (may_differ) return {};
  const Node* first = *rewriter.notes<NodeSet>().insert(&node).first;
  std::vector<Value> results(node.results.size());
  for (int i = 0; i < results.size(); ++i) results[i] = first->result(i);
  return rewriter.results(std::move(results));
}

}  // namespace

size_t AlikeNodes::operator()(const Node* node) const {
  auto hash = static_cast<size_t>(node->op);
  for (Value input : node->inputs) mix(hash, std::hash<Value>()(input));
  for (const TensorType& type : node->results) mix_sizes(hash, type.shape);
  for (const ScalarInstr& instr : node->program.instrs) {
    mix(hash, static_cast<size_t>(instr.fn) + static_cast<size_t>(instr.bits));
  }
  for (const auto& [name, value] : node->attributes.entries()) {
    if (const auto* constant = std::get_if<ConstantPtr>(&value)) {
      mix(hash, std::hash<ConstantPtr>()(*constant));
    } else if (const auto* sizes = std::get_if<Sizes>(&value)) {
      mix_sizes(hash, *sizes);
    }
  }
  return hash;
}

bool AlikeNodes::operator()(const Node* a, const Node* b) const {
  return a->op == b->op && a->inputs == b->inputs && a->results == b->results &&
         a->program == b->program && a->attributes == b->attributes;
}

Rewrites share_common_subexpressions() {
  return {{"common subexpression", share}};
}

}  // namespace ingot
