#include "compiler/frontend/guard_expression.h"

#include <algorithm>
#include <cmath>

#include "compiler/frontend/size_math.h"

namespace ingot::frontend {
namespace {

using Kind = GuardExpression::Kind;

constexpr int64_t kLongestSearch = 1 << 20;

double evaluate(const GuardExpression& expression, double variable) {
  if (expression.kind == Kind::kReal) return expression.real;
  if (expression.kind == Kind::kSize) {
    return expression.size.is_constant() ? static_cast<double>(expression.size.value()) : variable;
  }
  const double a = evaluate(expression.operands[0], variable);
  const double b = expression.operands.size() > 1 ? evaluate(expression.operands[1], variable) : 0;
  if (std::isnan(a) || std::isnan(b)) return NAN;
  switch (expression.kind) {
    case Kind::kAdd: return a + b;
    case Kind::kSub: return a - b;
    case Kind::kMul: return a * b;
    case Kind::kDiv: return b == 0 ? NAN : a / b;
    case Kind::kFloorDiv: return b == 0 ? NAN : std::floor(a / b);
    case Kind::kMod: return a - b * std::floor(a / b);
    case Kind::kPow: return std::pow(a, b);
    case Kind::kMin: return std::min(a, b);
    case Kind::kMax: return std::max(a, b);
    case Kind::kEqual: return a == b ? 1 : 0;
    case Kind::kLess: return a < b ? 1 : 0;
    case Kind::kLessEqual: return a <= b ? 1 : 0;
    case Kind::kAbs: return std::abs(a);
    case Kind::kFloor: return std::floor(a);
    case Kind::kCeil: return std::ceil(a);
    case Kind::kTrunc: return std::trunc(a);
    case Kind::kRound: return std::nearbyint(a);
    default: return std::sqrt(a);
  }
}

void collect_variables(const GuardExpression& expression, std::vector<Size>& variables) {
  if (expression.kind == Kind::kSize && !expression.size.is_constant() &&
      std::find(variables.begin(), variables.end(), expression.size) == variables.end()) {
    variables.push_back(expression.size);
  }
  for (const GuardExpression& operand : expression.operands) collect_variables(operand, variables);
}

std::optional<Size> apply(Kind kind, const Size& a, const Size& b) {
  switch (kind) {
    case Kind::kAdd: return a + b;
    case Kind::kSub: return a - b;
    case Kind::kMul: return a * b;
    case Kind::kFloorDiv: return floor_div(a, b);
    case Kind::kMod: return mod(a, b);
    case Kind::kPow: return power(a, b);
    case Kind::kMin: return min(a, b);
    case Kind::kMax: return max(a, b);
    case Kind::kEqual: return is_equal(a, b);
    case Kind::kLess: return is_less_equal(a + 1, b);
    case Kind::kLessEqual: return is_less_equal(a, b);
    case Kind::kAbs: return max(a, -a);
    case Kind::kDiv:
    case Kind::kSqrt: return std::nullopt;
    default: return a;  // rounding an integer
  }
}

// math.floor(a / b) and math.ceil(a / b), as padding rules spell them.
std::optional<Size> rounded_quotient(Kind rounding, const GuardExpression& quotient) {
  const std::optional<Size> a = exact_condition(quotient.operands[0]);
  const std::optional<Size> b = exact_condition(quotient.operands[1]);
  if (!a || !b) return std::nullopt;
  return rounding == Kind::kFloor ? floor_div(*a, *b) : -floor_div(-*a, *b);
}

}  // namespace

std::optional<Size> exact_condition(const GuardExpression& expression) {
  if (expression.kind == Kind::kSize) return expression.size;
  if (expression.kind == Kind::kReal) return std::nullopt;
  const std::vector<GuardExpression>& operands = expression.operands;
  const bool is_rounding = expression.kind == Kind::kFloor || expression.kind == Kind::kCeil;
  if (is_rounding && operands[0].kind == Kind::kDiv) {
    return rounded_quotient(expression.kind, operands[0]);
  }
  const std::optional<Size> a = exact_condition(operands[0]);
  const std::optional<Size> b = operands.size() > 1 ? exact_condition(operands[1]) : Size(0);
  return a && b ? apply(expression.kind, *a, *b) : std::nullopt;
}

std::optional<Size> condition_near_example(const GuardExpression& expression) {
  std::vector<Size> variables;
  collect_variables(expression, variables);
  if (variables.size() > 1) return std::nullopt;
  const Size variable = variables.empty() ? Size(0) : variables[0];
  const auto holds = [&](int64_t value) {
    return evaluate(expression, static_cast<double>(value)) == 1;
  };
  const int64_t example = variable.hint();
  if (!holds(example)) return std::nullopt;

  const Range range = variable.range();
  int64_t low = example;
  int64_t high = example;
  while (low > range.min && example - low < kLongestSearch && holds(low - 1)) --low;
  while (high < range.max && high - example < kLongestSearch && holds(high + 1)) ++high;
  return min(is_less_equal(low, variable), is_less_equal(variable, high));
}

}  // namespace ingot::frontend
