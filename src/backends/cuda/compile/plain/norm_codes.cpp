#include "backends/cuda/compile/plain/norm_codes.h"

#include <algorithm>

#include "backends/cuda/compile/codes.h"
#include "backends/cuda/compile/kernel_source.h"
#include "compiler/passes/program_composer.h"

namespace ingot::cuda {
namespace {

// For each original map that a norm has taken in, what stands for it.
using Absorbed = std::unordered_map<const Node*, Value>;

bool is_view_of_constant(Value value) {
  while (is_view(value.op())) value = value.node->inputs[0];
  return value.op() == Op::kConstant;
}

// It may come after the norm, so the rewriter cannot translate it yet.
Value copy_view_of_constant(Rewriter& rewriter, Value original) {
  if (original.op() == Op::kConstant) return rewriter.constant(original.node->get(attr::kValue));
  return rewriter.clone(*original.node,
                        {copy_view_of_constant(rewriter, original.node->inputs[0])});
}

bool quantizes(const Node& map, Value x) {
  return map.op == Op::kMap && gives_codes(map.program) && !needs_error_word(map.program) &&
         std::ranges::all_of(map.inputs,
                             [&](Value input) { return input == x || is_view_of_constant(input); });
}

Value with_codes(Rewriter& rewriter, const Node& norm, const Node& map) {
  const std::vector<Value> no_maps;
  const ProgramComposer composed(map, no_maps, rewriter.original().result());
  if (!composed.fits()) return {};
  Node fused = norm;
  fused.op = Op::kCustom;
  fused.attributes.set(attr::kName, kNormWithCodes);
  fused.program = composed.program();
  for (size_t i = 1; i < composed.inputs().size(); ++i) {
    fused.inputs.push_back(copy_view_of_constant(rewriter, composed.inputs()[i]));
  }
  fused.results = {map.results[0], norm.results[0]};
  const Node& added = rewriter.add(std::move(fused));
  rewriter.notes<Absorbed>()[&map] = added.result(0);
  return added.result(1);
}

Value fuse(Rewriter& rewriter, const Node& node) {
  const Absorbed& absorbed = rewriter.notes<Absorbed>();
  if (const auto found = absorbed.find(&rewriter.original()); found != absorbed.end()) {
    return found->second;
  }
  if (node.op != Op::kNorm || !node.program.empty()) return {};
  const Value result = rewriter.original().result();
  for (const Use& use : rewriter.original_uses().of(result)) {
    if (quantizes(*use.node, result)) return with_codes(rewriter, node, *use.node);
  }
  return {};
}

}  // namespace

Graph fuse_codes_into_norms(const Graph& graph) {
  return rewrite(graph, {{"codes into norm", fuse}});
}

}  // namespace ingot::cuda
