#include "compiler/passes/literals.h"

#include <cstring>

#include "base/float16.h"

namespace ingot {
namespace {

template <typename T>
ConstantPtr holding(DType dtype, T value) {
  return copy_constant(dtype, {}, &value);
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

ConstantPtr literal_constant(const Node& literal) {
  const ScalarInstr& instr = literal.program.instrs.back();
  const DType dtype = instr.dtype;
  const double real = constant_value(instr);
  switch (dtype) {
    case DType::kBool: return holding<uint8_t>(dtype, instr.bits != 0 ? 1 : 0);
    case DType::kUInt8:
    case DType::kInt8: return holding(dtype, static_cast<uint8_t>(instr.bits));
    case DType::kInt16: return holding(dtype, static_cast<int16_t>(instr.bits));
    case DType::kInt32: return holding(dtype, static_cast<int32_t>(instr.bits));
    case DType::kInt64: return holding(dtype, instr.bits);
    case DType::kFloat16: return holding(dtype, float_to_float16(static_cast<float>(real)));
    case DType::kBFloat16: return holding(dtype, float_to_bfloat16(static_cast<float>(real)));
    case DType::kFloat32: return holding(dtype, static_cast<float>(real));
    default: return holding(dtype, real);
  }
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
