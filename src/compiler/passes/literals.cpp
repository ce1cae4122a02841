#include "compiler/passes/literals.h"

#include <algorithm>
#include <cstring>

#include "base/float16.h"

namespace ingot {
namespace {

template <typename T>
void fill(Constant& constant, T value) {
  std::fill_n(reinterpret_cast<T*>(constant.storage.get()), constant.element_count(), value);
}

void fill(Constant& constant, const ScalarInstr& instr) {
  const double real = constant_value(instr);
  switch (instr.dtype) {
    case DType::kBool:
    case DType::kUInt8:
    case DType::kInt8: return fill(constant, static_cast<uint8_t>(instr.bits));
    case DType::kInt16: return fill(constant, static_cast<int16_t>(instr.bits));
    case DType::kInt32: return fill(constant, static_cast<int32_t>(instr.bits));
    case DType::kInt64: return fill(constant, instr.bits);
    case DType::kFloat16: return fill(constant, float_to_float16(static_cast<float>(real)));
    case DType::kBFloat16: return fill(constant, float_to_bfloat16(static_cast<float>(real)));
    case DType::kFloat32: return fill(constant, static_cast<float>(real));
    case DType::kFloat64: return fill(constant, real);
  }
}

}  // namespace

bool is_literal(const Node& node) {
  return node.op == Op::kMap && node.program.instrs.back().fn == ScalarFn::kConstant;
}

const Node* literal_behind(Value value) {
  while (is_view(value.op())) value = value.node->inputs[0];
  return is_literal(*value.node) ? value.node : nullptr;
}

std::optional<double> literal_value(Value value) {
  const Node* literal = literal_behind(value);
  if (literal == nullptr) return std::nullopt;
  const ScalarInstr& instr = literal->program.instrs.back();
  constexpr int64_t kExact = int64_t{1} << 53;
  if (!is_float(instr.dtype) && (instr.bits > kExact || instr.bits < -kExact)) return std::nullopt;
  return constant_value(instr);
}

Value reshaped_literal(Builder& builder, const Node& literal, Shape shape) {
  const ScalarInstr& instr = literal.program.instrs.back();
  return builder.add(Node{Op::kMap, {}, {{instr.dtype, std::move(shape)}}, {}, {{instr}}}).result();
}

Value make_literal(Builder& builder, double value, const TensorType& type) {
  ScalarProgram program;
  program.add_constant(value, type.dtype);
  return builder.add(Node{Op::kMap, {}, {type}, {}, std::move(program)}).result();
}

ConstantPtr literal_constant(const Node& literal, const Ints& shape) {
  const std::shared_ptr<Constant> constant = allocate_constant(literal.results[0].dtype, shape);
  fill(*constant, literal.program.instrs.back());
  return constant;
}

Value first_element(Builder& builder, const Constant& constant) {
  if (is_float(constant.dtype)) return builder.scalar(constant.element(0), constant.dtype);
  if (constant.dtype == DType::kInt64) return builder.integer(constant.elements<int64_t>()[0]);
  return builder.integer(static_cast<int64_t>(constant.element(0)), constant.dtype);
}

bool is_uniform(const Constant& constant) {
  const size_t width = size_of(constant.dtype);
  return constant.byte_count() >= width &&
         std::memcmp(constant.data(), constant.data() + width, constant.byte_count() - width) == 0;
}

}  // namespace ingot
