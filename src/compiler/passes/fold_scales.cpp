// The new weights and biases are left as expressions, for constant folding to compute. Those of a
// half type are worked out in float32 and rounded once.
#include <algorithm>
#include <cmath>

#include "compiler/evaluate.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

constexpr int kMaxDepth = 8;
// A lone number costs an epilogue nothing, so it is moved only if half weights would not suffer.
constexpr double kMaxScalarFactor = 32;
// Smaller scales would take ordinary weights below float16's normal numbers.
constexpr double kSmallestScale = 0x1p-10;
// Adding a larger one and taking it away again is a way to round.
constexpr double kLargestJoinedNumber = 512;

// A constant in float32 or wider, without the roundings that led to it.
Value precise(Builder& b, Value value, int depth = 0) {
  if (!is_half(value.dtype())) return value;
  if (const auto number = literal_value(value)) {
    return make_literal(b, *number, {DType::kFloat32, value.shape()});
  }
  if (depth < kMaxDepth && is_view(value.op())) {
    return reapply(b, *value.node, precise(b, operand(value), depth + 1));
  }
  const std::optional<ScalarFn> fn = function_of(value);
  if (depth == kMaxDepth || !fn) return b.cast(value, DType::kFloat32);
  if (fn == kCast) {
    return b.cast(is_float_cast(value) ? operand(value) : value, DType::kFloat32);
  }
  std::vector<Value> operands = value.node->inputs;
  for (Value& input : operands) input = precise(b, input, depth + 1);
  return b.apply(*fn, std::move(operands));
}

// `fn` of two constants that broadcast against each other.
Value combine(Builder& b, ScalarFn fn, Value x, Value y, DType dtype) {
  const DType wide = compute_type(dtype);
  const Value left = b.cast(precise(b, compact(b, x)), wide);
  const Value right = b.cast(precise(b, compact(b, y)), wide);
  return b.cast(b.apply(fn, {left, right}), dtype);
}

struct Shifted {
  Value x;
  Value shift;  // a constant operand
};

std::optional<Shifted> as_shifted(Rewriter& b, Value value) {
  if (is(value, kSub) && is_constant_operand(b, operand(value, 1))) {
    const Value negated = b.apply(kNeg, {compact(b, operand(value, 1))});
    return Shifted{operand(value, 0), b.broadcast(negated, value.shape())};
  }
  for (int side = 0; side < 2 && is(value, kAdd); ++side) {
    if (is_constant_operand(b, operand(value, 1 - side))) {
      return Shifted{operand(value, side), operand(value, 1 - side)};
    }
  }
  return std::nullopt;
}

// `value` times `scale`, a vector along `axis` or with an axis of -1 one number, if a layer's
// weights can take that in.
Value scaled(Rewriter& b, Value value, Value scale, int axis, int depth = 0) {
  if (depth == kMaxDepth || b.use_count(value) > 1) return {};
  const Node& node = *value.node;
  const auto times_scale = [&](Value constant, int along) {
    const Value factors = spread_along(b, scale, axis < 0 ? -1 : along, constant.shape());
    return combine(b, kMul, constant, factors, constant.dtype());
  };
  if (const std::optional<int> channels = channel_axis_of_layer(b, node)) {
    // A weight that is used elsewhere too stays shared.
    if ((axis >= 0 && axis != *channels) || b.use_count(node.inputs[1]) > 1) return {};
    const Value weight = node.inputs[1];
    return b.clone(node, {node.inputs[0], b.broadcast(times_scale(weight, 0), weight.shape())});
  }
  if (const std::optional<Shifted> shifted = as_shifted(b, value)) {
    const Value x = scaled(b, shifted->x, scale, axis, depth + 1);
    return x ? b.apply(kAdd, {x, times_scale(shifted->shift, axis)}) : Value{};
  }
  std::optional<int> earlier_axis;
  if (is_float_cast(value)) {
    earlier_axis = axis;
  } else if (node.op == Op::kReshape || node.op == Op::kPermute) {
    earlier_axis = axis < 0 ? axis : axis_before(node, axis);
  }
  const Value x =
      earlier_axis ? scaled(b, operand(value), scale, *earlier_axis, depth + 1) : Value{};
  return x ? reapply(b, node, x) : Value{};
}

bool would_spoil_weights(Value scale) {
  const ConstantPtr numbers = compute(scale, {.threads = 1});
  double peak = 0;
  for (int64_t i = 0; i < numbers->element_count(); ++i) {
    if (!std::isfinite(numbers->element(i))) return true;
    peak = std::max(peak, std::abs(numbers->element(i)));
  }
  return peak > 0 && peak < kSmallestScale;
}

Value scaled_by(Rewriter& b, Value x, Value factor, bool divides) {
  if (!is_constant_operand(b, factor)) return {};
  int axis = -1;
  while (axis < factor.rank() && !varies_only_along(factor, axis)) ++axis;
  if (axis == factor.rank()) return {};
  if (const auto number = literal_value(factor)) {
    const double size = std::abs(*number);
    const bool is_modest = size >= 1 / kMaxScalarFactor && size <= kMaxScalarFactor;
    if (!is_modest) return {};
  }
  Value scale = precise(b, b.reshape(compact(b, factor), {axis < 0 ? 1 : factor.size(axis)}));
  if (divides) scale = b.apply(kDiv, {b.scalar(1, scale.dtype()), scale});
  const Value folded = scaled(b, x, scale, axis);
  return folded && (literal_value(factor) || !would_spoil_weights(scale)) ? folded : Value{};
}

Value scale_into_weights(Rewriter& b, const Node& node) {
  const Value result = node.result();
  if (!is_float(result.dtype())) return {};
  if (is(result, kDiv)) return scaled_by(b, node.inputs[0], node.inputs[1], true);
  if (!is(result, kMul)) return {};
  const Value folded = scaled_by(b, node.inputs[0], node.inputs[1], false);
  return folded ? folded : scaled_by(b, node.inputs[1], node.inputs[0], false);
}

bool is_layer_result(Rewriter& b, Value value) {
  if (value.op() == Op::kReshape) value = operand(value);
  return channel_axis_of_layer(b, *value.node).has_value();
}

Value join_shifts(Rewriter& b, const Node& node) {
  const std::optional<Shifted> outer = as_shifted(b, node.result());
  if (!outer || b.use_count(outer->x) > 1) return {};
  for (const Value side : node.inputs) {
    if (std::abs(literal_value(side).value_or(0)) > kLargestJoinedNumber) return {};
  }
  const Value sum = is_float_cast(outer->x) ? operand(outer->x) : outer->x;
  const std::optional<Shifted> inner = as_shifted(b, sum);
  if (!inner || b.use_count(sum) > 1 || !is_layer_result(b, inner->x)) return {};
  const DType dtype = node.results[0].dtype;
  return b.apply(kAdd,
                 {b.cast(inner->x, dtype), combine(b, kAdd, inner->shift, outer->shift, dtype)});
}

// What is left of a batch norm that ran in float32 on a half layer is that layer's bias.
Value shift_between_casts(Rewriter& b, const Node& node) {
  const Value result = node.result();
  if (!is_float_cast(result) || b.use_count(node.inputs[0]) > 1) return {};
  const std::optional<Shifted> shifted = as_shifted(b, node.inputs[0]);
  if (!shifted || !is_float_cast(shifted->x)) return {};
  const Value x = operand(shifted->x);
  if (x.dtype() != result.dtype() || !is_layer_result(b, x)) return {};
  return b.apply(kAdd, {x, b.cast(compact(b, shifted->shift), x.dtype())});
}

}  // namespace

Rewrites fold_scales() {
  return {{"scale into weights", scale_into_weights},
          {"join shifts", join_shifts},
          {"shift between casts", shift_between_casts}};
}

}  // namespace ingot
