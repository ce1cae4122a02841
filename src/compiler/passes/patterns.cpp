#include "compiler/passes/patterns.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

bool is_commutative(ScalarFn fn) {
  return fn == ScalarFn::kAdd || fn == ScalarFn::kMul || fn == ScalarFn::kMin ||
         fn == ScalarFn::kMax || fn == ScalarFn::kAnd || fn == ScalarFn::kOr;
}

Value before_broadcast(Value value) {
  while (value.op() == Op::kBroadcast) value = operand(value);
  return value;
}

// Far enough from the ends of int64 that arithmetic on sizes cannot overflow.
bool is_modest(const Size& size) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  return size.constant_part() > -kLimit && size.constant_part() < kLimit;
}

// `ramp`, if `value` has just the one axis that is as long.
std::optional<Ramp> along_only_axis(Value value, Ramp ramp) {
  const Shape& shape = value.shape();
  const auto found = std::find(shape.begin(), shape.end(), ramp.count);
  ramp.axis = static_cast<int>(found - shape.begin());
  if (found == shape.end() || element_count(shape) != ramp.count) return std::nullopt;
  return ramp;
}

// Such as a model's table of positions.
std::optional<Ramp> stored_ramp(Value value) {
  const std::span<const int64_t> numbers = value.node->get(attr::kValue)->elements<int64_t>();
  if (numbers.size() < 2 || !is_modest(numbers[0]) || !is_modest(numbers[1])) return std::nullopt;
  const int64_t step = numbers[1] - numbers[0];
  for (size_t i = 2; i < numbers.size(); ++i) {
    if (numbers[i] != numbers[i - 1] + step) return std::nullopt;
  }
  return along_only_axis(value, {-1, numbers[0], step, static_cast<int64_t>(numbers.size())});
}

std::optional<Ramp> any_ramp(Value value) {
  const Node& node = *value.node;
  if (const Node* literal = literal_behind(value)) {
    return Ramp{.start = literal->program.instrs.back().bits};
  }
  if (node.op == Op::kConstant) return stored_ramp(value);
  if (node.op == Op::kIota) {
    return Ramp{0, node.get(attr::kStart)[0], node.get(attr::kStep)[0], value.size(0)};
  }
  std::optional<Ramp> ramp = is_view(node.op) ? as_ramp(operand(value)) : std::nullopt;
  if (!ramp || ramp->axis < 0 || node.op == Op::kBroadcast) return ramp;
  if (node.op == Op::kReshape) return along_only_axis(value, *ramp);
  if (node.op != Op::kSlice || node.get(attr::kAxis) != ramp->axis) return std::nullopt;
  return Ramp{ramp->axis, ramp->start + node.get(attr::kStart)[0] * ramp->step,
              ramp->step * node.get(attr::kStep)[0], value.size(ramp->axis)};
}

}  // namespace

std::optional<ScalarFn> function_of(Value value) {
  if (value.op() != Op::kMap) return std::nullopt;
  const std::vector<ScalarInstr>& instrs = value.node->program.instrs;
  const ScalarInstr& last = instrs.back();
  const int arity = info_of(last.fn).arity;
  if (arity == 0 || instrs.size() != arity + 1 || value.node->inputs.size() != arity) {
    return std::nullopt;
  }
  for (int i = 0; i < arity; ++i) {
    const bool reads_input = instrs[i].fn == ScalarFn::kInput && instrs[i].operands[0] == i;
    if (!reads_input || last.operands[i] != i) return std::nullopt;
  }
  return last.fn;
}

bool is_float_cast(Value value) {
  return is(value, ScalarFn::kCast) && is_float(value.dtype()) && is_float(operand(value).dtype());
}

std::optional<WithLiteral> with_literal(Value value, ScalarFn fn) {
  if (!is(value, fn)) return std::nullopt;
  if (const auto number = literal_value(operand(value, 1))) {
    return WithLiteral{operand(value, 0), *number};
  }
  const auto number = is_commutative(fn) ? literal_value(operand(value, 0)) : std::nullopt;
  if (!number) return std::nullopt;
  return WithLiteral{operand(value, 1), *number};
}

std::optional<WithLiteral> as_multiple(Value value) {
  if (!is_float(value.dtype())) return std::nullopt;
  if (const auto quotient = with_literal(value, ScalarFn::kDiv)) {
    return WithLiteral{quotient->other, 1 / quotient->number};
  }
  return with_literal(value, ScalarFn::kMul);
}

bool is_close(double a, double b) {
  return std::abs(a - b) <= 1e-6 * std::abs(b);
}

Shape compact_shape(Value value) {
  return literal_behind(value) != nullptr ? Shape(value.rank(), 1)
                                          : before_broadcast(value).shape();
}

Value compact(Builder& builder, Value value) {
  const Node* literal = literal_behind(value);
  return literal != nullptr ? reshaped_literal(builder, *literal, compact_shape(value))
                            : before_broadcast(value);
}

bool is_constant_operand(Rewriter& rewriter, Value value) {
  return literal_behind(value) != nullptr || rewriter.is_constant(before_broadcast(value));
}

bool varies_only_along(Value value, int axis) {
  const Shape shape = compact_shape(value);
  for (int other = 0; other < shape.size(); ++other) {
    if (other != axis && shape[other] != 1) return false;
  }
  return true;
}

Value as_vector(Builder& builder, Value value, int axis) {
  const Value elements = compact(builder, value);
  return builder.broadcast(builder.reshape(elements, {elements.size(axis)}), {value.size(axis)});
}

Value spread_along(Builder& builder, Value vector, int axis, const Shape& shape) {
  Shape line(shape.size(), 1);
  if (axis >= 0) line[axis] = vector.size(0);
  return builder.broadcast(builder.reshape(vector, std::move(line)), shape);
}

std::optional<int> axis_before(const Node& view, int axis) {
  if (view.op == Op::kPermute) return static_cast<int>(view.get(attr::kAxes)[axis]);
  if (view.op != Op::kReshape) return std::nullopt;
  const Shape& to = view.results[0].shape;
  const Shape& from = view.inputs[0].shape();
  const Size inner = element_count(Shape(to.begin() + axis + 1, to.end()));
  Size passed = 1;
  for (int before = static_cast<int>(from.size()) - 1; before >= 0; --before) {
    if (passed == inner && from[before] == to[axis]) return before;
    passed = passed * from[before];
  }
  return std::nullopt;
}

Value reapply(Builder& builder, const Node& node, Value other) {
  if (node.op == Op::kMap) return builder.cast(other, node.results[0].dtype);
  return builder.add(node.op, {other}, {other.dtype(), node.results[0].shape}, node.attributes);
}

std::optional<Ramp> as_ramp(Value value) {
  std::optional<Ramp> ramp = value.dtype() == DType::kInt64 ? any_ramp(value) : std::nullopt;
  if (!ramp || !is_modest(ramp->start) || !is_modest(ramp->step) ||
      !known_less_equal(0, ramp->step)) {
    return std::nullopt;
  }
  return ramp->count == 1 ? Ramp{.start = ramp->start} : ramp;
}

std::optional<int> channel_axis_of_layer(Rewriter& rewriter, const Node& node) {
  const bool is_linear = node.op == Op::kMatMul && node.inputs[1].rank() == 2;
  if ((!is_linear && node.op != Op::kConv) || !node.program.empty()) return std::nullopt;
  if (!is_float(node.results[0].dtype) || !rewriter.is_constant(node.inputs[1]) ||
      rewriter.is_constant(node.inputs[0])) {
    return std::nullopt;
  }
  return is_linear ? node.result().rank() - 1 : 1;
}

}  // namespace ingot
