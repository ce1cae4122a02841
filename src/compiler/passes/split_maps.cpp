#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

bool may_round(const ScalarInstr& instr) {
  switch (instr.fn) {
    case ScalarFn::kInput:
    case ScalarFn::kConstant:
    case ScalarFn::kCast:
    case ScalarFn::kSelect:
    case ScalarFn::kMin:
    case ScalarFn::kMax:
    case ScalarFn::kNeg:
    case ScalarFn::kAbs:
    case ScalarFn::kRelu: return false;
    default: return is_half(instr.dtype);
  }
}

Value split(Rewriter& b, const Node& node) {
  if (node.op != Op::kMap || function_of(node.result())) return {};
  const std::vector<ScalarInstr>& instrs = node.program.instrs;
  if (is_literal(node) && node.inputs.empty()) return {};

  // Within one map, half values are not rounded. Apart, they could be, unless they are widened.
  const bool widens = std::any_of(instrs.begin(), instrs.end() - 1, may_round);
  const auto held_as = [&](DType dtype) { return widens ? compute_type(dtype) : dtype; };

  std::vector<Value> values;
  for (const ScalarInstr& instr : instrs) {
    Value value;
    if (instr.fn == ScalarFn::kInput) {
      value = node.inputs[instr.operands[0]];
    } else if (instr.fn == ScalarFn::kConstant) {
      const ScalarInstr number{instr.fn, held_as(instr.dtype), {}, instr.bits};
      value = b.add(Node{Op::kMap, {}, {{number.dtype, node.results[0].shape}}, {}, {{number}}})
                  .result();
    } else if (instr.fn == ScalarFn::kCast) {
      value = b.cast(values[instr.operands[0]], instr.dtype);
    } else {
      std::vector<Value> operands(info_of(instr.fn).arity);
      for (int i = 0; i < operands.size(); ++i) operands[i] = values[instr.operands[i]];
      value = b.apply(instr.fn, std::move(operands));
    }
    values.push_back(b.cast(value, held_as(instr.dtype)));
  }
  return b.cast(values.back(), node.results[0].dtype);
}

}  // namespace

Rewrites split_maps() {
  return {{"split map", split}};
}

}  // namespace ingot
