// Small questions that rewrites ask of a graph whose maps have been split (see split_maps).
#pragma once

#include <optional>

#include "compiler/passes/literals.h"
#include "compiler/passes/rewriter.h"

namespace ingot {

// The one function that a map applies to its operands, in their order.
std::optional<ScalarFn> function_of(Value value);
inline bool is(Value value, ScalarFn fn) {
  return function_of(value) == fn;
}
inline Value operand(Value value, int index = 0) {
  return value.node->inputs[index];
}
bool is_float_cast(Value value);  // from one floating-point type to another

// The other operand and the number, if `value` is `fn` of something and a literal. The literal may
// come first only where that makes no difference.
struct WithLiteral {
  Value other;
  double number = 0;
};
std::optional<WithLiteral> with_literal(Value value, ScalarFn fn);
std::optional<WithLiteral> as_multiple(Value value);  // a product with a literal, or a quotient
bool is_close(double a, double b);                    // as a constant written out in source is

// `value`'s shape with ones where it is broadcast, and its elements in that shape.
Shape compact_shape(Value value);
Value compact(Builder& builder, Value value);
bool is_constant_operand(Rewriter& rewriter, Value value);  // apart from being broadcast
// Whether `value` is broadcast along every other axis. An axis of -1 stands for none.
bool varies_only_along(Value value, int axis);
Value as_vector(Builder& builder, Value value, int axis);  // of such a value
Value spread_along(Builder& builder, Value vector, int axis, const Shape& shape);  // the reverse

// The axis of a reshape's or a permutation's operand that becomes its result's `axis`, whole.
std::optional<int> axis_before(const Node& view, int axis);
// The same view or cast of another operand, which may have another dtype.
Value reapply(Builder& builder, const Node& node, Value other);

// Integers that are `start + step * i` at position i along `axis`. The same everywhere if that is
// -1.
struct Ramp {
  int axis = -1;
  Size start;
  Size step;
  Size count = 1;

  Size last() const { return start + step * (count - 1); }
};
std::optional<Ramp> as_ramp(Value value);  // the step is never negative

// A matrix product or a convolution, with no epilogue, whose weight is constant and has the
// result's channels as its first axis. Gives the result's channel axis.
std::optional<int> channel_axis_of_layer(Rewriter& rewriter, const Node& node);

}  // namespace ingot
