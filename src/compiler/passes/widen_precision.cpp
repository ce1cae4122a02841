// Runs a half graph in float32. A widened node is replaced by a cast of it back to the half type,
// which its widened readers look through.
#include <algorithm>

#include "compiler/passes/patterns.h"
#include "compiler/passes/precision.h"

namespace ingot {
namespace {

using Widened = std::unordered_map<Value, Value>;  // the float32 behind each cast

// Those that see the very bits of their operands, or that the caller sees.
bool keeps_dtypes(const Node& node) {
  return node.op == Op::kBitcast || node.op == Op::kCustom || node.has_effects() ||
         !node.bodies.empty() || (node.inputs.empty() && node.op != Op::kMap);
}

// Whether it only moves elements that are stored as half anyway, such as a cache's.
bool moves_stored_values(Rewriter& b, const Node& node) {
  const bool moves = is_view(node.op) || node.op == Op::kGather ||
                     (node.op == Op::kScatter && node.get(attr::kReduction) == Reduction::kNone);
  return moves && !b.notes<Widened>().contains(node.inputs[0]) && !b.is_constant(node.inputs[0]);
}

Value widen(Rewriter& b, const Node& node, DType half) {
  const auto is_half_type = [&](const TensorType& type) { return type.dtype == half; };
  const bool has_half = std::any_of(node.results.begin(), node.results.end(), is_half_type) ||
                        std::any_of(node.inputs.begin(), node.inputs.end(),
                                    [&](Value x) { return x.dtype() == half; });
  if (!has_half || keeps_dtypes(node) || moves_stored_values(b, node)) return {};

  auto& widened = b.notes<Widened>();
  Node wide = node;
  for (Value& input : wide.inputs) {
    if (input.dtype() != half) continue;
    const auto found = widened.find(input);
    input = found != widened.end() ? found->second : b.cast(input, DType::kFloat32);
  }
  for (TensorType& type : wide.results) {
    if (type.dtype == half) type.dtype = DType::kFloat32;
  }
  for (ScalarInstr& instr : wide.program.instrs) {
    if (instr.dtype == half) instr.dtype = DType::kFloat32;
  }
  const Node& added = b.add(std::move(wide));
  std::vector<Value> results;
  for (int i = 0; i < node.results.size(); ++i) {
    results.push_back(b.cast(added.result(i), node.results[i].dtype));
    if (node.results[i].dtype == half) widened[results.back()] = added.result(i);
  }
  return b.results(std::move(results));
}

}  // namespace

Rewrites widen_to_float32(DType half, const NodePrecisions& precisions, bool all) {
  return {{"widen precision", [half, &precisions, all](Rewriter& b, const Node& node) {
             const std::optional<DType> wanted = precisions.float_type(node);
             const bool leaves = (wanted && (all || wanted != half)) || precisions.is_int8(node);
             return leaves ? widen(b, node, half) : Value{};
           }}};
}

}  // namespace ingot
