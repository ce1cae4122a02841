// The value of an operator's argument or result, and PyTorch's type promotion.
#pragma once

#include <optional>
#include <vector>

#include "compiler/frontend/size_math.h"
#include "compiler/ir/builder.h"

namespace ingot::frontend {

struct Argument;
struct Storage;
struct TensorMeta;

struct Operand {
  enum class Kind : uint8_t { kNone, kTensor, kBool, kInt, kFloat, kList, kOther };

  Kind kind = Kind::kNone;
  Value value;  // a tensor; or, with rank 0, a bool or float that is known only at run time
  Size size;    // an int, or a bool as 0 or 1
  double real = 0;
  std::optional<Fraction> fraction;  // for a float that is made of sizes
  std::vector<Operand> items;

  const Argument* source = nullptr;  // set for an argument
  const TensorMeta* meta = nullptr;  // set for a tensor argument
  const Storage* storage = nullptr;  // likewise

  static Operand of_tensor(Value value);
  static Operand of_int(const Size& size);
  static Operand of_bool(const Size& truth);
  static Operand of_float(double real);
  static Operand of_computed(Value bool_or_float);

  bool is_tensor() const { return kind == Kind::kTensor; }
  bool is_number() const { return kind >= Kind::kBool && kind <= Kind::kFloat; }
  // The value of a number that is known now.
  std::optional<double> constant() const;
};

// A number becomes a bool, int64 or float64 of rank 0.
Value to_value(Builder& builder, const Operand& operand);

DType promote(DType a, DType b);

// Finds the dtype that operands are promoted to. Tensors with axes outrank those without, and those
// outrank numbers, except that a float beats any integer and an integer any bool.
class Promotion {
 public:
  Promotion& add(const Operand& operand);
  DType dtype() const;

 private:
  std::optional<DType> with_axes_;
  std::optional<DType> without_axes_;
  std::optional<DType> numbers_;
};

// What a function that gives floats computes in.
constexpr DType float_type(DType dtype) {
  return is_float(dtype) ? dtype : DType::kFloat32;
}

}  // namespace ingot::frontend
