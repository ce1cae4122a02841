// Arranges concatenations so that their parts can be written in place.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

// A map of constants and of something with constants joined on, such as patches and a class token,
// is a map of that something alone once the rest is folded. There it can be an epilogue.
Value map_before_concat(Rewriter& b, const Node& node) {
  const auto varies = [&](Value x) { return !is_constant_operand(b, x); };
  const auto only_varying = [&](const std::vector<Value>& values) {
    const bool has_one = std::count_if(values.begin(), values.end(), varies) == 1;
    return has_one ? *std::find_if(values.begin(), values.end(), varies) : Value{};
  };
  const Value whole = node.op == Op::kMap ? only_varying(node.inputs) : Value{};
  if (!whole || whole.op() != Op::kConcat || b.use_count(whole) != 1) return {};
  const int axis = whole.node->get(attr::kAxis);
  if (!whole.size(axis).is_constant() || !only_varying(whole.node->inputs)) return {};

  std::vector<Value> parts = whole.node->inputs;
  Size start = 0;
  for (Value& part : parts) {
    std::vector<Value> operands = node.inputs;
    for (Value& x : operands) x = x == whole ? part : b.slice(x, axis, start, part.size(axis));
    start = start + part.size(axis);
    part = b.map(node.program, std::move(operands));
  }
  return b.concat(std::move(parts), axis);
}

// Where each concatenation adds to the one before, as in a dense block, nesting them lets all of
// them share one buffer.
Value extend_concat(Rewriter& b, const Node& node) {
  if (node.op != Op::kConcat) return {};
  struct Latest {
    const Node* flat = nullptr;
    Value value;
  };
  Latest& latest = b.notes<std::unordered_map<Value, Latest>>()[node.inputs[0]];
  const int axis = node.get(attr::kAxis);
  Value result = node.result();
  if (latest.flat != nullptr && latest.flat->get(attr::kAxis) == axis) {
    const std::vector<Value>& prefix = latest.flat->inputs;
    if (prefix.size() < node.inputs.size() &&
        std::equal(prefix.begin(), prefix.end(), node.inputs.begin())) {
      std::vector<Value> parts = {latest.value};
      parts.insert(parts.end(), node.inputs.begin() + prefix.size(), node.inputs.end());
      result = b.concat(std::move(parts), axis);
    }
  }
  latest = {&node, result};
  return result;
}

}  // namespace

Rewrites simplify_concats() {
  return {{"map before a concatenation", map_before_concat},
          {"extend a concatenation", extend_concat}};
}

}  // namespace ingot
