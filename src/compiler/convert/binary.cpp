// Elementwise functions of several tensors or numbers.
#include <limits>
#include <numbers>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

constexpr std::pair<const char*, ScalarFn> kPromotingFunctions[] = {
    {"mul multiply", ScalarFn::kMul},
    {"floor_divide", ScalarFn::kFloorDiv},
    {"fmod", ScalarFn::kFmod},
    {"remainder", ScalarFn::kRemainder},
    {"maximum", ScalarFn::kMax},
    {"minimum", ScalarFn::kMin},
    {"bitwise_and __and__", ScalarFn::kAnd},
    {"bitwise_or __or__", ScalarFn::kOr},
    {"bitwise_xor __xor__", ScalarFn::kXor},
    {"bitwise_left_shift __lshift__", ScalarFn::kShiftLeft},
    {"bitwise_right_shift __rshift__", ScalarFn::kShiftRight}};

// The first two arguments in one dtype. A number that is not a literal would be rounded on its way
// to a half type, so then both are widened instead.
std::pair<Tensor, Tensor> arithmetic_pair(Call& c, DType dtype) {
  for (const int position : {0, 1}) {
    const Operand& operand = c.operand(position);
    const bool is_wider_scalar = operand.is_tensor()
                                     ? operand.value.rank() == 0 && operand.value.dtype() != dtype
                                     : !operand.constant();
    if (is_wider_scalar) return {c.as(0, compute_type(dtype)), c.as(1, compute_type(dtype))};
  }
  return {c.as(0, dtype), c.as(1, dtype)};
}

Tensor combine(Call& c, ScalarFn fn, DType dtype) {
  const auto [a, b] = arithmetic_pair(c, dtype);
  return apply(fn, a, b).to(dtype);
}

Tensor promoting_function(Call& c) {
  return combine(c, c.variant<ScalarFn>(), c.common_dtype({0, 1}));
}

Tensor float_function(Call& c) {
  return combine(c, c.variant<ScalarFn>(), float_type(c.common_dtype({0, 1})));
}

// a + alpha * b, or a - alpha * b
Tensor scaled_sum(Call& c, ScalarFn fn, int first, int second) {
  const DType dtype = c.common_dtype({0, 1});
  if (!c.has("alpha") || c.operand("alpha").constant() == 1) {
    const auto [a, b] = arithmetic_pair(c, dtype);
    return (first == 0 ? apply(fn, a, b) : apply(fn, b, a)).to(dtype);
  }
  const DType wide = compute_type(dtype);
  return apply(fn, c.as(first, wide), c.as(second, wide) * c.as("alpha", wide)).to(dtype);
}

Tensor divide(Call& c) {
  const std::string mode = c.text("rounding_mode");
  const DType dtype = c.common_dtype({0, 1});
  if (mode == "floor") return combine(c, ScalarFn::kFloorDiv, dtype);
  const Tensor quotient = combine(c, ScalarFn::kDiv, mode.empty() ? float_type(dtype) : dtype);
  return mode.empty() || !is_float(dtype) ? quotient : quotient.apply(ScalarFn::kTrunc);
}

Tensor power(Call& c, DType dtype) {
  const auto exponent = c.operand(1).constant();
  if (exponent && c.operand(0).is_tensor()) return c.as(0, dtype).pow(*exponent);
  return combine(c, ScalarFn::kPow, dtype);
}

template <bool kSwapped>
Tensor compare(Call& c) {
  const DType dtype = c.common_dtype({0, 1});
  return apply(c.variant<ScalarFn>(), c.stored_as(kSwapped ? 1 : 0, dtype),
               c.stored_as(kSwapped ? 0 : 1, dtype));
}

Tensor logical(Call& c) {
  return apply(c.variant<ScalarFn>(), c.as(0, DType::kBool), c.as(1, DType::kBool));
}

Tensor extreme_ignoring_nan(Call& c) {
  const DType dtype = c.common_dtype({0, 1});
  const Tensor a = c.as(0, dtype);
  const Tensor b = c.as(1, dtype);
  return where(a.is_nan(), b, where(b.is_nan(), a, apply(c.variant<ScalarFn>(), a, b)));
}

Tensor clamp_between(Call& c) {
  const DType dtype = c.common_dtype({0, "min", "max"});
  Tensor x = c.as(0, dtype);
  if (c.has("min")) x = maximum(x, c.stored_as("min", dtype));
  if (c.has("max")) x = minimum(x, c.stored_as("max", dtype));
  return x;
}

Tensors choose_where(Call& c) {
  if (!c.has(1)) return true_indices(c, c.as(0, DType::kBool).at_least_1d());
  const DType dtype = c.common_dtype({1, 2});
  return {where(c.as(0, DType::kBool), c.stored_as(1, dtype), c.stored_as(2, dtype))};
}

Tensor is_close(Call& c) {
  const Tensor a = c.wide(0);
  const Tensor b = c.wide(1);
  const Tensor distance = (a - b).abs();
  const Tensor allowed = c.real("atol", 1e-8) + (c.real("rtol", 1e-5) * b).abs();
  const Tensor close = (c.tensor(0) == c.tensor(1)) | (is_finite(distance) & (distance <= allowed));
  return c.flag("equal_nan") ? close | (a.is_nan() & b.is_nan()) : close;
}

// Each half is measured from the nearer end, so that both ends are exact.
Tensor lerp(Call& c) {
  const Tensor start = c.wide(0);
  const Tensor end = c.wide("end");
  const Tensor weight = c.wide("weight");
  const Tensor span = end - start;
  return where(weight.abs() < 0.5, start + weight * span, end - span * (1 - weight));
}

// self + value * (tensor1 * tensor2), or with a quotient
Tensor add_combined(Call& c) {
  const DType dtype = c.common_dtype({0, "tensor1", "tensor2"});
  const DType wide = compute_type(dtype);
  Tensor first = c.as("tensor1", wide);
  if (c.has("value")) first = first * c.as("value", wide);
  return (c.as(0, wide) + apply(c.variant<ScalarFn>(), first, c.as("tensor2", wide))).to(dtype);
}

// Neighbouring floats of one sign have neighbouring bit patterns.
Tensor next_after(Call& c) {
  constexpr DType kIntegerOfWidth[] = {DType::kInt16, DType::kInt32, DType::kInt64};
  const DType dtype = c.common_dtype({0, 1});
  const DType bits_type = kIntegerOfWidth[size_of(dtype) / 4];
  const Tensor from = c.as(0, dtype);
  const Tensor toward = c.as(1, dtype);
  const Tensor bits = c.wrap(c.builder().bitcast(from.abs().value(), bits_type));
  const Tensor grows = (from == 0) | ((from < toward) == (from > 0));
  const Tensor magnitude =
      c.wrap(c.builder().bitcast(where(grows, bits + 1, bits - 1).value(), dtype));
  const Tensor next = apply(ScalarFn::kCopySign, magnitude, where(from == 0, toward, from));
  return where(from.is_nan() | toward.is_nan(), from + toward, where(from == toward, toward, next));
}

void add_arithmetic(ConverterTable& table) {
  for (const auto& [names, fn] : kPromotingFunctions) table.add(names, promoting_function, fn);
  table.add("add", [](Call& c) { return scaled_sum(c, ScalarFn::kAdd, 0, 1); });
  table.add("sub subtract", [](Call& c) { return scaled_sum(c, ScalarFn::kSub, 0, 1); });
  table.add("rsub", [](Call& c) { return scaled_sum(c, ScalarFn::kSub, 1, 0); });
  table.add("div divide true_divide", divide);
  table.add("pow", [](Call& c) { return power(c, c.common_dtype({0, 1})); });
  table.add("float_power", [](Call& c) { return power(c, DType::kFloat64); });
  table.add("atan2 arctan2", float_function, ScalarFn::kAtan2);
  table.add("hypot", float_function, ScalarFn::kHypot);
  table.add("copysign", float_function, ScalarFn::kCopySign);
  table.add("addcmul", add_combined, ScalarFn::kMul);
  table.add("addcdiv", add_combined, ScalarFn::kDiv);
  table.add("lerp", lerp);
  table.add("nextafter", next_after);
  table.add("ldexp", [](Call& c) { return c.wide(0) * apply(ScalarFn::kPow, 2, c.wide(1)); });
  table.add("xlogy special_xlogy", [](Call& c) { return xlogy(c.wide(0), c.wide(1)); });
  table.add("logaddexp", [](Call& c) { return log_add_exp(c.wide(0), c.wide(1)); });
  table.add("logaddexp2", [](Call& c) {
    const Tensor a = c.wide(0);
    const Tensor b = c.wide(1);
    const Tensor rest = apply(ScalarFn::kPow, 2, -(a - b).abs()).log1p() * std::numbers::log2e;
    return where(a.is_inf() & (a == b), a, maximum(a, b) + rest);
  });
}

void add_choices(ConverterTable& table) {
  table.add("eq", compare<false>, ScalarFn::kEqual);
  table.add("ne not_equal", compare<false>, ScalarFn::kNotEqual);
  table.add("lt less", compare<false>, ScalarFn::kLess);
  table.add("le less_equal", compare<false>, ScalarFn::kLessEqual);
  table.add("gt greater", compare<true>, ScalarFn::kLess);
  table.add("ge greater_equal", compare<true>, ScalarFn::kLessEqual);
  table.add("isclose", is_close);
  table.add("logical_and", logical, ScalarFn::kAnd);
  table.add("logical_or", logical, ScalarFn::kOr);
  table.add("logical_xor", logical, ScalarFn::kXor);
  table.add("fmax", extreme_ignoring_nan, ScalarFn::kMax);
  table.add("fmin", extreme_ignoring_nan, ScalarFn::kMin);
  table.add("clamp clip clamp_min clamp_max", clamp_between);
  table.add("where", choose_where);
  table.add("masked_fill", [](Call& c) {
    return where(c.as("mask", DType::kBool), c.stored_as("value", c.self().dtype()), c.self());
  });
  table.add("heaviside", [](Call& c) {
    const Tensor x = c.self();
    return where(x == 0, c.tensor(1), (x > 0).to(x.dtype()));
  });
}

}  // namespace

Tensor xlogy(const Tensor& x, const Tensor& y) {
  return where((x == 0) & (y == y), 0, x * y.log());
}

Tensor log_add_exp(const Tensor& a, const Tensor& b) {
  return where(a.is_inf() & (a == b), a, maximum(a, b) + (-(a - b).abs()).exp().log1p());
}

void add_binary_converters(ConverterTable& table) {
  add_arithmetic(table);
  add_choices(table);
}

}  // namespace ingot::frontend
