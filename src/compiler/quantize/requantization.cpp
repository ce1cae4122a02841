// Leaves one factor and one term between an integer product and the rounding that follows it:
// round(max(sums * s + b + codes * r, 0) / t) becomes round(sums * (s/t) + b/t + codes * (r/t)).
// The new constants are expressions, for constant folding to compute.
#include <algorithm>

#include "compiler/passes/patterns.h"
#include "compiler/quantize/codes.h"

namespace ingot {
namespace {

using enum ScalarFn;

constexpr int kMaxDepth = 8;

struct WithConstant {
  Value other;
  Value constant;  // no longer broadcast
};

std::optional<WithConstant> with_constant(Rewriter& b, Value value, ScalarFn fn) {
  if (!is(value, fn) || value.dtype() != DType::kFloat32) return std::nullopt;
  for (int side = 0; side < (fn == kSub ? 1 : 2); ++side) {
    const Value constant = operand(value, 1 - side);
    if (is_constant_operand(b, constant) && !is_constant_operand(b, operand(value, side))) {
      return WithConstant{operand(value, side), compact(b, constant)};
    }
  }
  return std::nullopt;
}

std::optional<WithConstant> with_term(Rewriter& b, Value value) {
  std::optional<WithConstant> found = with_constant(b, value, kSub);
  if (!found) return with_constant(b, value, kAdd);
  found->constant = b.apply(kNeg, {found->constant});
  return found;
}

// Two constants that vary along different axes would make a large one.
bool join_cheaply(Value x, Value y) {
  return x.shape() == y.shape() || element_count(x.shape()) == 1 || element_count(y.shape()) == 1;
}

bool is_norm_for(Rewriter& b, Value value, Value constant) {
  return value.op() == Op::kNorm && b.is_constant(operand(value, 1)) &&
         b.is_constant(operand(value, 2)) && varies_only_along(constant, value.rank() - 1);
}

Value as_row(Builder& b, Value constant) {
  return b.reshape(constant, {constant.size(-1)});
}

bool is_known_positive(Value constant) {
  if (const auto number = literal_value(constant)) return *number > 0;
  while (is_view(constant.op())) constant = operand(constant);
  if (constant.op() != Op::kConstant) return false;
  const std::span<const float> numbers = constant.node->get(attr::kValue)->elements<float>();
  return std::all_of(numbers.begin(), numbers.end(), [](float number) { return number > 0; });
}

// `value * factor` at no extra cost, if that can be had.
Value times(Rewriter& b, Value value, Value factor, int depth = 0) {
  if (depth == kMaxDepth || b.use_count(value) > 1) return {};
  const auto scaled = [&](Value x) { return b.apply(kMul, {x, factor}); };
  if (const auto product = with_constant(b, value, kMul)) {
    if (!join_cheaply(product->constant, factor)) return {};
    return b.apply(kMul, {product->other, scaled(product->constant)});
  }
  if (const auto sum = with_term(b, value)) {
    const Value x = times(b, sum->other, factor, depth + 1);
    if (!x || !join_cheaply(sum->constant, factor)) return {};
    return b.apply(kAdd, {x, scaled(sum->constant)});
  }
  if (is(value, kAdd)) {
    const Value x = times(b, operand(value, 0), factor, depth + 1);
    const Value y = times(b, operand(value, 1), factor, depth + 1);
    if (!x && !y) return {};
    return b.apply(kAdd, {x ? x : scaled(operand(value, 0)), y ? y : scaled(operand(value, 1))});
  }
  if (is_norm_for(b, value, factor)) {
    const Value row = as_row(b, factor);
    return b.clone(*value.node, {operand(value), b.apply(kMul, {operand(value, 1), row}),
                                 b.apply(kMul, {operand(value, 2), row})});
  }

  if (is(value, kRelu) && is_known_positive(factor)) {
    const Value x = times(b, operand(value), factor, depth + 1);
    return x ? b.apply(kRelu, {x}) : Value{};
  }
  const double number = literal_value(factor).value_or(0);
  if (number <= 0) return {};
  for (const ScalarFn fn : {kMin, kMax}) {
    const std::optional<WithLiteral> bound = with_literal(value, fn);
    const Value x = bound ? times(b, bound->other, factor, depth + 1) : Value{};
    if (x) return b.apply(fn, {x, b.scalar(bound->number * number, x.dtype())});
  }
  return {};
}

// `value + term`, likewise.
Value plus(Rewriter& b, Value value, Value term, int depth = 0) {
  if (depth == kMaxDepth || b.use_count(value) > 1) return {};
  if (const auto sum = with_term(b, value)) {
    if (!join_cheaply(sum->constant, term)) return {};
    return b.apply(kAdd, {sum->other, b.apply(kAdd, {sum->constant, term})});
  }
  if (is_norm_for(b, value, term)) {
    return b.clone(*value.node, {operand(value), operand(value, 1),
                                 b.apply(kAdd, {operand(value, 2), as_row(b, term)})});
  }
  for (int side = 0; side < 2 && is(value, kAdd); ++side) {
    if (const Value x = plus(b, operand(value, side), term, depth + 1)) {
      return b.apply(kAdd, {x, operand(value, 1 - side)});
    }
  }
  return {};
}

bool comes_from_codes(Value value, int depth = 0) {
  if (is(value, kCast)) {
    return is_byte(operand(value).dtype()) || is_integer_product(*operand(value).node);
  }
  if (depth == kMaxDepth || !function_of(value)) return false;
  return std::any_of(value.node->inputs.begin(), value.node->inputs.end(),
                     [&](Value x) { return comes_from_codes(x, depth + 1); });
}

// Whether the node on offer is the first or second step of quantising.
bool leads_to_codes(const Rewriter& b) {
  const Node* node = &b.original();
  for (int step = 0; step < kMaxDepth && node != nullptr && node->op == Op::kMap; ++step) {
    if (is_byte(node->results[0].dtype)) return true;
    node = b.original_uses().only_user(node->result());
  }
  return false;
}

Value join_constants(Rewriter& b, const Node& node) {
  if (node.op != Op::kMap || (!leads_to_codes(b) && !comes_from_codes(node.result()))) return {};
  if (const auto product = with_constant(b, node.result(), kMul)) {
    return times(b, product->other, product->constant);
  }
  const std::optional<WithConstant> sum = with_term(b, node.result());
  return sum ? plus(b, sum->other, sum->constant) : Value{};
}

// The clamp to the smallest code does a ReLU's work.
Value drop_relu(Rewriter& b, const Node& node) {
  const std::optional<WithLiteral> bound = with_literal(node.result(), kMax);
  if (!bound || bound->number < 0 || !is(bound->other, kRound) || !leads_to_codes(b)) return {};
  const Value activated = operand(bound->other);
  if (!is(activated, kRelu) || b.use_count(activated) > 1) return {};
  const Value rounded = b.apply(kRound, {operand(activated)});
  return b.apply(kMax, {rounded, b.scalar(bound->number, rounded.dtype())});
}

}  // namespace

Rewrites shorten_requantization() {
  return {{"join constants", join_constants}, {"ReLU into a clamp", drop_relu}};
}

}  // namespace ingot
