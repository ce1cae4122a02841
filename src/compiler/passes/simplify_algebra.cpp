// Identities that hold for every value, NaN, infinities and the sign of zero included.
#include <cmath>

#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace ingot {
namespace {

using enum ScalarFn;

Value constant_as_literal(Rewriter& b, const Node& node) {
  if (node.op != Op::kConstant) return {};
  const Constant& constant = *node.get(attr::kValue);
  const bool is_worth_it = constant.element_count() == 1 || !is_float(constant.dtype);
  if (!is_worth_it || !is_uniform(constant)) return {};
  return reshaped_literal(b, *first_element(b, constant).node, node.results[0].shape);
}

bool is_neutral(ScalarFn fn, double number, DType dtype) {
  const bool is_bool = dtype == DType::kBool;
  switch (fn) {
    case kAdd: return number == 0 && (!is_float(dtype) || std::signbit(number));
    case kSub: return number == 0 && !std::signbit(number);
    case kMul:
    case kDiv:
    case kPow: return number == 1;
    case kAnd: return is_bool && number == 1;
    case kOr: return number == 0;
    default: return false;
  }
}

Value with_number(Rewriter& b, const Node& node) {
  const Value result = node.result();
  const std::optional<ScalarFn> fn = function_of(result);
  if (!fn || node.inputs.size() != 2) return {};
  const std::optional<WithLiteral> found = with_literal(result, *fn);
  if (!found) return {};
  const auto [x, number] = *found;
  if (is_neutral(*fn, number, x.dtype())) return x;
  if (x.dtype() == DType::kBool && (fn == kAnd || fn == kOr)) {
    return make_literal(b, number, result.type());
  }
  return fn == kPow && number == 2 ? b.apply(kMul, {x, x}) : Value{};
}

Value settled_select(Rewriter& /*rewriter*/, const Node& node) {
  if (!is(node.result(), kSelect)) return {};
  if (const auto condition = literal_value(node.inputs[0])) {
    return node.inputs[*condition != 0 ? 1 : 2];
  }
  return node.inputs[1] == node.inputs[2] ? node.inputs[1] : Value{};
}

Value double_negation(Rewriter& /*rewriter*/, const Node& node) {
  for (const ScalarFn fn : {kNeg, kNot}) {
    if (is(node.result(), fn) && is(node.inputs[0], fn)) return operand(node.inputs[0]);
  }
  return {};
}

bool holds_every_value(DType wide, DType narrow) {
  if (narrow == DType::kBool) return true;
  if (is_float(wide) != is_float(narrow) || wide == DType::kBool) return false;
  return size_of(wide) > size_of(narrow);
}

Value shorter_cast(Rewriter& b, const Node& node) {
  if (!is(node.result(), kCast)) return {};
  const Value x = node.inputs[0];
  const TensorType& type = node.results[0];
  if (x.dtype() == type.dtype) return x;
  // A literal of a half type would not be rounded, as a cast's result is.
  if (const auto number = literal_value(x); number && !is_half(type.dtype)) {
    const bool is_exact =
        x.dtype() == DType::kBool || (is_float(type.dtype) && !is_half(x.dtype()));
    if (is_exact) return make_literal(b, *number, type);
  }
  if (!is(x, kCast) || !holds_every_value(x.dtype(), operand(x).dtype())) return {};
  return b.cast(operand(x), type.dtype);
}

Value shifted_ramp(Rewriter& b, const Node& node) {
  const Value result = node.result();
  const bool subtracts = is(result, kSub);
  if (!subtracts && !is(result, kAdd)) return {};
  std::optional<Ramp> ramp = as_ramp(node.inputs[0]);
  std::optional<Ramp> shift = as_ramp(node.inputs[1]);
  if (!ramp || !shift) return {};
  if (!subtracts && shift->axis >= 0) std::swap(ramp, shift);
  if (shift->axis >= 0) return {};
  const Size start = subtracts ? ramp->start - shift->start : ramp->start + shift->start;
  return spread_along(b, b.iota(ramp->count, start, ramp->step), ramp->axis, result.shape());
}

Value compared_ramps(Rewriter& b, const Node& node) {
  const bool is_strict = is(node.result(), kLess);
  if (!is_strict && !is(node.result(), kLessEqual)) return {};
  const std::optional<Ramp> left = as_ramp(node.inputs[0]);
  const std::optional<Ramp> right = as_ramp(node.inputs[1]);
  if (!left || !right) return {};
  const Size gap = is_strict ? 1 : 0;
  if (known_less_equal(left->last() + gap, right->start))
    return make_literal(b, 1, node.results[0]);
  if (known_less(right->last(), left->start + gap)) return make_literal(b, 0, node.results[0]);
  return {};
}

}  // namespace

Rewrites simplify_algebra() {
  return {{"constant as a literal", constant_as_literal},
          {"function of a number", with_number},
          {"settled select", settled_select},
          {"double negation", double_negation},
          {"shorter cast", shorter_cast},
          {"shifted ramp", shifted_ramp},
          {"compared ramps", compared_ramps}};
}

}  // namespace ingot
