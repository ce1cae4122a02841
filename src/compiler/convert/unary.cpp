// Elementwise functions of one tensor.
#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

using std::numbers::pi;

constexpr std::pair<const char*, ScalarFn> kFloatFunctions[] = {
    {"acos arccos", ScalarFn::kAcos},
    {"acosh arccosh", ScalarFn::kAcosh},
    {"asin arcsin", ScalarFn::kAsin},
    {"asinh arcsinh", ScalarFn::kAsinh},
    {"atan arctan", ScalarFn::kAtan},
    {"atanh arctanh", ScalarFn::kAtanh},
    {"cos", ScalarFn::kCos},
    {"cosh", ScalarFn::kCosh},
    {"erf special_erf", ScalarFn::kErf},
    {"erfc special_erfc", ScalarFn::kErfc},
    {"exp", ScalarFn::kExp},
    {"expm1 special_expm1", ScalarFn::kExpm1},
    {"hardsigmoid", ScalarFn::kHardSigmoid},
    {"hardswish", ScalarFn::kHardSwish},
    {"lgamma special_gammaln", ScalarFn::kLgamma},
    {"log", ScalarFn::kLog},
    {"log10", ScalarFn::kLog10},
    {"log1p special_log1p", ScalarFn::kLog1p},
    {"log2", ScalarFn::kLog2},
    {"rsqrt", ScalarFn::kRsqrt},
    {"sigmoid special_expit", ScalarFn::kSigmoid},
    {"silu", ScalarFn::kSilu},
    {"sin", ScalarFn::kSin},
    {"sinh", ScalarFn::kSinh},
    {"sqrt", ScalarFn::kSqrt},
    {"tan", ScalarFn::kTan},
    {"tanh", ScalarFn::kTanh}};

Tensor float_self(Call& c) {
  return c.self().to(float_type(c.self().dtype()));
}

Tensor float_function(Call& c) {
  return float_self(c).apply(c.variant<ScalarFn>());
}

Tensor same_dtype_function(Call& c) {
  return c.self().apply(c.variant<ScalarFn>());
}

Tensor rounding(Call& c) {
  return is_float(c.self().dtype()) ? same_dtype_function(c) : c.self();
}

Tensor round_to_decimals(Call& c) {
  const int64_t decimals = c.integer("decimals", 0);
  if (decimals == 0) return rounding(c);
  const Tensor x = c.wide(0);
  const double scale = std::pow(10.0, std::abs(decimals));
  return decimals > 0 ? (x * scale).apply(ScalarFn::kRound) / scale
                      : (x / scale).apply(ScalarFn::kRound) * scale;
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return 65504;
    case DType::kBFloat16: return 0x1.fep127;
    case DType::kFloat32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Tensor nan_to_num(Call& c) {
  const Tensor x = c.self();
  const double nan = c.real("nan", 0);
  const double high = c.real("posinf", largest_finite(x.dtype()));
  const double low = c.real("neginf", -largest_finite(x.dtype()));
  if (!is_float(x.dtype())) return x;
  return where(x.is_nan(), nan, where(x == x.highest(), high, where(x == x.lowest(), low, x)));
}

Tensor logit(Call& c) {
  Tensor x = c.wide(0);
  const double margin = c.real("eps", -1);
  if (margin >= 0) x = where(x < margin, margin, where(x > 1 - margin, 1 - margin, x));
  return (x / (1 - x)).log();
}

Tensor multivariate_log_gamma(Call& c) {
  const Tensor x = c.wide(0);
  const int64_t order = c.integer("p");
  Tensor total = x.scalar(order * (order - 1) * std::log(pi) / 4);
  for (int64_t i = 0; i < order; ++i) total = total + (x - 0.5 * i).apply(ScalarFn::kLgamma);
  return total;
}

// Winitzki's approximation, then Newton's method on the logarithm of erfc, which keeps its accuracy
// in the tails. Near zero that loses digits, which one step on erf itself restores.
Tensor inverse_erf(Call& c) {
  constexpr double kShape = 0.147;
  const Tensor signed_y = c.wide(0);
  const Tensor y = signed_y.abs();
  const auto slope = [](const Tensor& x) {
    return std::numbers::inv_sqrtpi * 2 * (-x.square()).exp();
  };
  const Tensor log_term = (-y).log1p() + y.log1p();
  const Tensor middle = 2 / (pi * kShape) + log_term / 2;
  Tensor x = maximum((middle.square() - log_term / kShape).sqrt() - middle, 0).sqrt();
  for (int step = 0; step < 3; ++step) {
    const Tensor tail = x.apply(ScalarFn::kErfc);
    x = x + (tail / (1 - y)).log() * tail / slope(x);
  }
  x = where(y < 0.5, x - (x.apply(ScalarFn::kErf) - y) / slope(x), x);
  return apply(ScalarFn::kCopySign, where(y == 1, y.highest(), x), signed_y);
}

// The recurrence moves the argument to where the asymptotic series converges, and negative
// arguments are reflected.
Tensor digamma(Call& c) {
  constexpr int kShift = 10;
  constexpr double kSeries[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                1.0 / 252, -1.0 / 120,     1.0 / 12};
  const Tensor narrow = c.wide(0);
  const Tensor x = narrow.to(DType::kFloat64);
  const Tensor positive = where(x < 0, 1 - x, x);
  const Tensor far = positive + kShift;
  Tensor series = x.scalar(0);
  for (const double coefficient : kSeries) series = (series + coefficient) / far.square();
  Tensor value = far.log() - 0.5 / far - series;
  for (int i = 0; i < kShift; ++i) value = value - 1 / (i == 0 ? positive : positive + i);
  const Tensor fraction = x - x.apply(ScalarFn::kTrunc);
  const Tensor reflected = where(fraction == 0, std::numeric_limits<double>::quiet_NaN(),
                                 value - pi / (pi * fraction).apply(ScalarFn::kTan));
  return where(x < 0, reflected, value).to(narrow.dtype());
}

Tensor has_sign_bit(Call& c) {
  const Tensor x = c.self();
  return (is_float(x.dtype()) ? apply(ScalarFn::kCopySign, 1, x) : x) < 0;
}

void add_tests(ConverterTable& table) {
  table.add("isnan", [](Call& c) { return c.self().is_nan(); });
  table.add("isinf", [](Call& c) { return c.self().is_inf(); });
  table.add("isfinite", [](Call& c) { return is_finite(c.self()); });
  table.add("isposinf", [](Call& c) { return c.self().is_inf() & (c.self() > 0); });
  table.add("isneginf", [](Call& c) { return c.self().is_inf() & (c.self() < 0); });
  table.add("isreal", [](Call& c) { return c.self().full(c.self().shape(), 1).to(DType::kBool); });
  table.add("signbit", has_sign_bit);
  table.add("logical_not", [](Call& c) { return ~c.self().to(DType::kBool); });
}

void add_formulas(ConverterTable& table) {
  table.add("reciprocal", [](Call& c) { return 1 / float_self(c); });
  table.add("exp2 special_exp2", [](Call& c) { return apply(ScalarFn::kPow, 2, float_self(c)); });
  table.add("deg2rad", [](Call& c) { return float_self(c) * (pi / 180); });
  table.add("rad2deg", [](Call& c) { return float_self(c) * (180 / pi); });
  table.add("frac", [](Call& c) { return c.self() - c.self().apply(ScalarFn::kTrunc); });
  table.add("square", [](Call& c) { return c.self().to(c.result_dtype()).square(); });
  table.add("sign sgn", [](Call& c) { return sign(c.self()); });
  table.add("angle", [](Call& c) {
    const Tensor x = c.wide(0);
    return where(x.is_nan(), x, (x < 0).to(x.dtype()) * pi);
  });
  table.add("sinc special_sinc", [](Call& c) {
    const Tensor angle = c.wide(0) * pi;
    return where(angle == 0, 1, angle.apply(ScalarFn::kSin) / angle);
  });
  table.add("special_ndtr", [](Call& c) {
    return (1 + (c.wide(0) / std::numbers::sqrt2).apply(ScalarFn::kErf)) / 2;
  });
  table.add("nan_to_num", nan_to_num);
  table.add("logit special_logit", logit);
  table.add("mvlgamma special_multigammaln", multivariate_log_gamma);
  table.add("erfinv special_erfinv", inverse_erf);
  table.add("digamma special_digamma special_psi", digamma);
}

}  // namespace

Tensor sign(const Tensor& x) {
  if (x.dtype() == DType::kBool) return x;
  return (x > 0).to(x.dtype()) - (x < 0).to(x.dtype());
}

Tensor is_finite(const Tensor& x) {
  return is_float(x.dtype()) ? x.abs() < x.highest() : x == x;
}

void add_unary_converters(ConverterTable& table) {
  for (const auto& [names, fn] : kFloatFunctions) table.add(names, float_function, fn);
  table.add("abs absolute", same_dtype_function, ScalarFn::kAbs);
  table.add("neg negative", same_dtype_function, ScalarFn::kNeg);
  table.add("relu", same_dtype_function, ScalarFn::kRelu);
  table.add("bitwise_not", same_dtype_function, ScalarFn::kNot);
  table.add("ceil", rounding, ScalarFn::kCeil);
  table.add("floor", rounding, ScalarFn::kFloor);
  table.add("trunc fix", rounding, ScalarFn::kTrunc);
  table.add("round special_round", round_to_decimals, ScalarFn::kRound);
  add_tests(table);
  add_formulas(table);
}

}  // namespace ingot::frontend
