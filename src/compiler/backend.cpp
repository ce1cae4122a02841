#include "compiler/backend.h"

#include <fmt/core.h>

namespace ingot {

int Operation::own_input_count() const {
  return ingot::own_input_count(op, program, inputs.size());
}

Size Operation::flops() const {
  switch (op) {
    case Op::kMatMul:
    case Op::kQuantizedMatMul: return element_count(outputs[0].shape) * inputs[0].size(-1) * 2;
    case Op::kConv: {
      const Shape taps(inputs[1].shape.begin() + 1, inputs[1].shape.end());
      return element_count(outputs[0].shape) * element_count(taps) * 2;
    }
    case Op::kAttention:
    case Op::kRangedAttention: {
      const TensorRef& q = inputs[0];
      const TensorRef& v = inputs[2];
      return q.size(0) * q.size(1) * q.size(2) * v.size(2) * (q.size(3) + v.size(3)) * 2;
    }
    case Op::kRecurrent: return element_count(inputs[0].shape) * inputs[1].size(1) * 2;
    case Op::kCustom: return get(attr::kFlops).empty() ? 0 : get(attr::kFlops)[0];
    default: return 0;
  }
}

std::string Operation::to_string() const {
  std::string text =
      fmt::format("{} {} {{{}}}", name_of(op), attributes.to_string(), program.to_string());
  for (const TensorRef& input : inputs) {
    text += (input.is_constant() ? " constant " : " ") + input.to_string();
  }
  text += " ->";
  for (const TensorRef& output : outputs) text += ' ' + output.to_string();
  return text;
}

Operation Operation::copy(const TensorRef& from, const TensorRef& to) {
  ScalarProgram program = ScalarProgram::identity(from.dtype);
  if (from.dtype != to.dtype) program.add_cast(0, to.dtype);
  return {Op::kMap, {}, std::move(program), {from}, {to}, nullptr};
}

}  // namespace ingot
