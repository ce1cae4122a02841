#include "compiler/convert/operand.h"

#include <algorithm>

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

int category(DType dtype) {
  return is_float(dtype) ? 2 : static_cast<int>(is_integer(dtype));
}

void include(std::optional<DType>& known, DType dtype) {
  known = known ? promote(*known, dtype) : dtype;
}

std::optional<DType> combine(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  return category(*lower) > category(*higher) ? lower : higher;
}

}  // namespace

Operand Operand::of_tensor(Value value) {
  return {.kind = value ? Kind::kTensor : Kind::kNone, .value = value};
}

Operand Operand::of_int(const Size& size) {
  return {.kind = Kind::kInt, .size = size};
}

Operand Operand::of_bool(const Size& truth) {
  return {.kind = Kind::kBool, .size = truth};
}

Operand Operand::of_float(double real) {
  return {.kind = Kind::kFloat, .real = real};
}

Operand Operand::of_computed(Value bool_or_float) {
  return {.kind = is_float(bool_or_float.dtype()) ? Kind::kFloat : Kind::kBool,
          .value = bool_or_float};
}

std::optional<double> Operand::constant() const {
  if (!is_number() || value || !size.is_constant()) return std::nullopt;
  return kind == Kind::kFloat ? real : static_cast<double>(size.value());
}

Value to_value(Builder& builder, const Operand& operand) {
  if (operand.value) return operand.value;
  if (operand.kind == Operand::Kind::kFloat) return builder.scalar(operand.real, DType::kFloat64);
  if (!operand.is_number()) refuse("it passes on something that is not a tensor or a number");
  const Value integer = builder.from_size(operand.size);
  return operand.kind == Operand::Kind::kBool ? builder.cast(integer, DType::kBool) : integer;
}

// DType lists each category from narrow to wide.
DType promote(DType a, DType b) {
  const DType narrow = std::min(a, b);
  const DType wide = std::max(a, b);
  if (narrow == DType::kUInt8 && wide == DType::kInt8) return DType::kInt16;
  if (narrow == DType::kFloat16 && wide == DType::kBFloat16) return DType::kFloat32;
  return wide;
}

Promotion& Promotion::add(const Operand& operand) {
  switch (operand.kind) {
    case Operand::Kind::kTensor:
      include(operand.value.rank() > 0 ? with_axes_ : without_axes_, operand.value.dtype());
      break;
    case Operand::Kind::kBool: include(numbers_, DType::kBool); break;
    case Operand::Kind::kInt: include(numbers_, DType::kInt64); break;
    case Operand::Kind::kFloat: include(numbers_, DType::kFloat32); break;
    default:
      for (const Operand& item : operand.items) add(item);
  }
  return *this;
}

DType Promotion::dtype() const {
  return combine(with_axes_, combine(without_axes_, numbers_)).value_or(DType::kFloat32);
}

}  // namespace ingot::frontend
