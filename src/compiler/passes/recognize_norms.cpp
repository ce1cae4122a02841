// Layer and RMS norms that a model spells out. The bare norm is found first, and then takes in the
// casts, weight and bias that follow it.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

struct Mean {
  Value of;
  int axis = 0;
};

std::optional<Mean> as_mean(Value value) {
  const std::optional<WithLiteral> multiple = as_multiple(value);
  const Node& reduce = *(multiple ? multiple->other : value).node;
  if (reduce.op != Op::kReduce || reduce.get(attr::kAxes).size() != 1) return std::nullopt;
  const Mean mean{reduce.inputs[0], static_cast<int>(reduce.get(attr::kAxes)[0])};
  if (reduce.get(attr::kReduction) != (multiple ? Reduction::kSum : Reduction::kMean)) {
    return std::nullopt;
  }
  const Size& count = mean.of.size(mean.axis);
  if (multiple && !(count.is_constant() && is_close(multiple->number * count.value(), 1))) {
    return std::nullopt;
  }
  return mean;
}

// What `value` broadcasts.
Value statistic(Value value) {
  return value.op() == Op::kBroadcast ? operand(value) : Value{};
}

// The square of `deviation`, if that is a square root, or with `is_inverse` the inverse of one.
Value variance_behind(Value deviation, bool is_inverse) {
  if (is(deviation, is_inverse ? kRsqrt : kSqrt)) return operand(deviation);
  if (const auto power = with_literal(deviation, kPow)) {
    return power->number == (is_inverse ? -0.5 : 0.5) ? power->other : Value{};
  }
  if (is_inverse && is(deviation, kDiv) && literal_value(operand(deviation, 0)) == 1) {
    return variance_behind(operand(deviation, 1), false);
  }
  return {};
}

bool is_widened_from(Value wide, Value narrow) {
  return is_float_cast(wide) && operand(wide) == narrow && is_half(narrow.dtype());
}

Value normalized(Builder& b, Value x, Value spread, bool is_inverse) {
  const Value deviation = statistic(spread);
  Value variance = deviation ? variance_behind(deviation, is_inverse) : Value{};
  if (!variance) return {};
  double epsilon = 0;
  if (const auto sum = with_literal(variance, kAdd)) {
    variance = sum->other;
    epsilon = sum->number;
  }
  const std::optional<Mean> mean = as_mean(variance);
  if (!mean || !is(mean->of, kMul) || operand(mean->of, 0) != x || operand(mean->of, 1) != x) {
    return {};
  }
  bool is_centered = false;
  if (is(x, kSub) && statistic(operand(x, 1))) {
    const std::optional<Mean> center = as_mean(statistic(operand(x, 1)));
    is_centered = center && center->of == operand(x, 0) && center->axis == mean->axis;
  }
  const Value rows = b.move_axis(is_centered ? operand(x, 0) : x, mean->axis, -1);
  return b.move_axis(b.norm(rows, {}, {}, epsilon, is_centered), -1, mean->axis);
}

Value bare_norm(Rewriter& b, const Node& node) {
  const Value result = node.result();
  if (!is_float(result.dtype())) return {};
  if (is(result, kDiv)) return normalized(b, node.inputs[0], node.inputs[1], false);
  if (!is(result, kMul)) return {};
  const Value norm = normalized(b, node.inputs[0], node.inputs[1], true);
  return norm ? norm : normalized(b, node.inputs[1], node.inputs[0], true);
}

// A norm computes in float32 anyway, so casts round it do nothing.
Value norm_between_casts(Rewriter& b, const Node& node) {
  if (!is_float_cast(node.result())) return {};
  const Value norm = node.inputs[0];
  if (norm.op() != Op::kNorm || b.use_count(norm) != 1 || !norm.node->program.empty()) return {};
  const DType dtype = node.results[0].dtype;
  std::vector<Value> operands;
  for (const Value input : norm.node->inputs) {
    const std::optional<double> number = literal_value(input);
    if (number && (*number == 0 || *number == 1)) {
      operands.push_back(make_literal(b, *number, {dtype, input.shape()}));
    } else if (is(input, kCast) && operand(input).dtype() == dtype &&
               is_widened_from(input, operand(input))) {
      operands.push_back(operand(input));
    } else {
      return {};
    }
  }
  return b.add(Op::kNorm, std::move(operands), node.results[0], norm.node->attributes);
}

// `fn` of a norm's result, which may be permuted, and of a vector along its normalised axis.
Value with_parameter(Rewriter& b, ScalarFn fn, Value result, Value parameter) {
  const bool is_permuted = result.op() == Op::kPermute;
  const Value norm = is_permuted ? operand(result) : result;
  if (norm.op() != Op::kNorm || !norm.node->program.empty()) return {};
  if (b.use_count(norm) > 1 || b.use_count(result) > 1) return {};
  const int last = norm.rank() - 1;
  const int axis = is_permuted
                       ? static_cast<int>(inverse_permutation(result.node->get(attr::kAxes))[last])
                       : last;

  std::vector<Value> operands = norm.node->inputs;
  const bool is_free =
      literal_value(operands[2]) == 0 && (fn == kAdd || literal_value(operands[1]) == 1);
  if (!is_free || !varies_only_along(parameter, axis)) return {};
  operands[fn == kMul ? 1 : 2] = as_vector(b, parameter, axis);
  const Value affine = b.clone(*norm.node, std::move(operands));
  return is_permuted ? reapply(b, *result.node, affine) : affine;
}

Value norm_parameter(Rewriter& b, const Node& node) {
  for (const ScalarFn fn : {kMul, kAdd}) {
    for (int side = 0; side < 2 && is(node.result(), fn); ++side) {
      const Value affine = with_parameter(b, fn, node.inputs[side], node.inputs[1 - side]);
      if (affine) return affine;
    }
  }
  return {};
}

}  // namespace

Rewrites recognize_norms() {
  return {{"norm", bare_norm},
          {"norm between casts", norm_between_casts},
          {"norm's parameter", norm_parameter}};
}

}  // namespace ingot
