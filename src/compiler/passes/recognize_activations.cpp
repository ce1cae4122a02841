// Activations that a model spells out: each is x times a gate, however the factors are grouped.
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;
using Cubic = std::array<double, 4>;  // coefficients, the constant first

constexpr int kMaxDepth = 6;

std::optional<Cubic> product(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (int i = 0; i < a.size(); ++i) {
    for (int j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

// `value` as a polynomial in `x`.
std::optional<Cubic> as_cubic(Value value, Value x, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  if (const auto number = literal_value(value)) return Cubic{*number};
  if (depth == kMaxDepth) return std::nullopt;
  if (const auto power = with_literal(value, kPow); power && power->other == x) {
    return power->number == 3 ? std::optional(Cubic{0, 0, 0, 1}) : std::nullopt;
  }
  if (const auto multiple = as_multiple(value)) {
    const std::optional<Cubic> inner = as_cubic(multiple->other, x, depth + 1);
    return inner ? product(*inner, {multiple->number}) : std::nullopt;
  }
  if (!is(value, kAdd) && !is(value, kMul)) return std::nullopt;
  std::optional<Cubic> left = as_cubic(operand(value, 0), x, depth + 1);
  const std::optional<Cubic> right = as_cubic(operand(value, 1), x, depth + 1);
  if (!left || !right) return std::nullopt;
  if (is(value, kMul)) return product(*left, *right);
  for (int i = 0; i < left->size(); ++i) (*left)[i] += (*right)[i];
  return left;
}

bool is_cubic(Value value, Value x, const Cubic& wanted) {
  const std::optional<Cubic> found = as_cubic(value, x);
  return found && std::equal(found->begin(), found->end(), wanted.begin(), is_close);
}

// The other operand, if `value` is `fn` of it and `number`.
Value beside(Value value, ScalarFn fn, double number) {
  if (!value) return {};
  if (fn == kMax && number == 0 && is(value, kRelu)) return operand(value);
  const std::optional<WithLiteral> found = with_literal(value, fn);
  return found && found->number == number ? found->other : Value{};
}

// The activation that is `coefficient * x * gate`.
std::optional<ScalarFn> activation(double coefficient, Value x, Value gate) {
  if (is_close(coefficient, 1)) {
    if (is(gate, kSigmoid) && operand(gate) == x) return kSilu;
    if (is(gate, kHardSigmoid) && operand(gate) == x) return kHardSwish;
  } else if (is_close(coefficient, 1.0 / 6)) {
    for (const Value shifted :
         {beside(beside(gate, kMin, 6), kMax, 0), beside(beside(gate, kMax, 0), kMin, 6)}) {
      if (shifted && is_cubic(shifted, x, {3, 1})) return kHardSwish;
    }
  } else if (const Value curve = beside(gate, kAdd, 1); curve && is_close(coefficient, 0.5)) {
    const double slope = std::sqrt(2 / std::numbers::pi);
    if (is(curve, kErf) && is_cubic(operand(curve), x, {0, 1 / std::numbers::sqrt2})) return kGelu;
    if (is(curve, kTanh) && is_cubic(operand(curve), x, {0, slope, 0, slope * 0.044715})) {
      return kGeluTanh;
    }
  }
  return std::nullopt;
}

// Moves the literal factors of `value` into `coefficient`, until `accept` takes what is left.
template <typename Accept>
Value peel_factors(Value value, double coefficient, Accept accept) {
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    if (const Value result = accept(value, coefficient)) return result;
    const std::optional<WithLiteral> multiple = as_multiple(value);
    if (!multiple) break;
    value = multiple->other;
    coefficient *= multiple->number;
  }
  return {};
}

Value gated(Builder& b, double coefficient, Value scaled_x, Value scaled_gate) {
  return peel_factors(scaled_gate, coefficient, [&](Value gate, double with_gate) {
    return peel_factors(scaled_x, with_gate, [&](Value x, double total) {
      const std::optional<ScalarFn> fn = activation(total, x, gate);
      return fn ? b.apply(*fn, {x}) : Value{};
    });
  });
}

Value recognize(Rewriter& b, const Node& node) {
  // In float64, a constant that is merely close to the true one would show.
  if (node.op != Op::kMap || compute_type(node.results[0].dtype) != DType::kFloat32) return {};
  return peel_factors(node.result(), 1, [&](Value value, double coefficient) {
    if (!is(value, kMul)) return Value{};
    const Value result = gated(b, coefficient, operand(value, 0), operand(value, 1));
    return result ? result : gated(b, coefficient, operand(value, 1), operand(value, 0));
  });
}

}  // namespace

Rewrites recognize_activations() {
  return {{"activation", recognize}};
}

}  // namespace ingot
