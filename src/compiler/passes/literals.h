// Literals: maps with no inputs that give one number everywhere.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace ingot {

bool is_literal(const Node& node);
// The literal that `value` is a view of, if it is one.
const Node* literal_behind(Value value);
// That literal's number, if a double holds it exactly.
std::optional<double> literal_value(Value value);

// The same number as `literal`, in another shape.
Value reshaped_literal(Builder& builder, const Node& literal, Shape shape);
Value make_literal(Builder& builder, double value, const TensorType& type);

// A dense tensor full of a literal's number.
ConstantPtr literal_constant(const Node& literal, const Ints& shape = {});
// A literal that holds the first element of `constant`.
Value first_element(Builder& builder, const Constant& constant);
// Whether there are elements, all with the same bits.
bool is_uniform(const Constant& constant);

}  // namespace ingot
