#include "compiler/frontend/guard_expression.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/frontend/size_math.h"

namespace ingot::frontend {
namespace {

using Kind = GuardExpression::Kind;

constexpr int kLongestSearch = 1 << 16;
constexpr int64_t kLongestStep = int64_t{1} << 40;

// What an expression or a size may be. NaN at either end means anything, or an error.
struct Interval {
  double low = NAN;
  double high = NAN;

  bool is_point() const { return low == high; }
  bool is_known() const { return low <= high; }
};

struct Variable {
  Size size;
  int64_t low = 0;
  int64_t high = 0;
};

double compute(Kind kind, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  switch (kind) {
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

// Rounding is monotonic, so most functions have their extremes at the corners in floats too.
Interval bound(Kind kind, Interval a, Interval b) {
  if (!a.is_known() || !b.is_known()) return {};
  if (!a.is_point() || !b.is_point()) {
    if (kind == Kind::kEqual) return {0, a.high < b.low || b.high < a.low ? 0.0 : 1.0};
    if (kind == Kind::kMod) return b.low > 0 ? Interval{0, b.high} : Interval{};
    if (kind == Kind::kAbs && a.low < 0 && a.high > 0) return {0, std::max(-a.low, a.high)};
    const bool divides = kind == Kind::kDiv || kind == Kind::kFloorDiv;
    if ((divides && b.low <= 0 && b.high >= 0) || (kind == Kind::kPow && a.low <= 0)) return {};
  }
  Interval result = {INFINITY, -INFINITY};
  for (const double first : {a.low, a.high}) {
    for (const double second : {b.low, b.high}) {
      const double corner = compute(kind, first, second);
      if (std::isnan(corner)) return {};
      result = {std::min(result.low, corner), std::max(result.high, corner)};
    }
  }
  return result;
}

Interval evaluate(const GuardExpression& expression, const std::vector<Variable>& variables) {
  if (expression.kind == Kind::kReal) return {expression.real, expression.real};
  if (expression.kind == Kind::kSize) {
    for (const Variable& variable : variables) {
      if (variable.size != expression.size) continue;
      return {static_cast<double>(variable.low), static_cast<double>(variable.high)};
    }
    const auto constant = static_cast<double>(expression.size.value());
    return {constant, constant};
  }
  const std::vector<GuardExpression>& operands = expression.operands;
  return bound(expression.kind, evaluate(operands[0], variables),
               operands.size() > 1 ? evaluate(operands[1], variables) : Interval{0, 0});
}

// Each starts at the example's value.
void collect_variables(const GuardExpression& expression, std::vector<Variable>& variables) {
  const Size& size = expression.size;
  const auto is_it = [&](const Variable& variable) { return variable.size == size; };
  if (expression.kind == Kind::kSize && !size.is_constant() &&
      std::none_of(variables.begin(), variables.end(), is_it)) {
    variables.push_back({size, size.hint(), size.hint()});
  }
  for (const GuardExpression& operand : expression.operands) collect_variables(operand, variables);
}

// Grows a box of sizes from the example's, inside which the expression holds throughout.
class Box {
 public:
  explicit Box(const GuardExpression& expression) : expression_(expression) {
    collect_variables(expression, variables_);
  }

  bool holds() const {
    const Interval value = evaluate(expression_, variables_);
    return value.low == 1 && value.high == 1;
  }

  // The sides take turns, so that none uses up all the room.
  void grow() {
    for (int64_t step = 1; step < kLongestStep; step *= 2) move_sides(step);
    for (int64_t step = kLongestStep; step > 0; step /= 2) move_sides(step);
    if (variables_.size() == 1) try_each_further_value(variables_[0]);
  }

  Size condition() const {
    Size inside = 1;
    for (const auto& [size, low, high] : variables_) {
      inside = min(inside, min(is_less_equal(low, size), is_less_equal(size, high)));
    }
    return inside;
  }

 private:
  void move_sides(int64_t step) {
    for (Variable& variable : variables_) {
      const Range range = variable.size.range();
      try_side(variable.low, std::max(variable.low - step, range.min));
      try_side(variable.high, std::min(variable.high + step, range.max));
    }
  }

  void try_side(int64_t& side, int64_t moved) {
    const int64_t before = std::exchange(side, moved);
    if (!holds()) side = before;
  }

  // Intervals are too coarse where the size stands in the expression twice.
  void try_each_further_value(Variable& variable) {
    const Range range = variable.size.range();
    const auto holds_at = [&](int64_t value) {
      variable.low = variable.high = value;
      return holds();
    };
    int64_t low = variable.low;
    int64_t high = variable.high;
    for (int i = 0; i < kLongestSearch && low > range.min && holds_at(low - 1); ++i) --low;
    for (int i = 0; i < kLongestSearch && high < range.max && holds_at(high + 1); ++i) ++high;
    variable.low = low;
    variable.high = high;
  }

  const GuardExpression& expression_;
  std::vector<Variable> variables_;
};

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
  Box box(expression);
  if (!box.holds()) return std::nullopt;
  box.grow();
  return box.condition();
}

}  // namespace ingot::frontend
