// Instructions on integers and doubles, and the rare ones on floats, which go through doubles.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/tile_functions.h"

namespace ingot::cpu {
namespace {

using enum ScalarFn;

template <typename T>
T& element(const TileValues& values, int64_t row, int64_t column) {
  return static_cast<T*>(values.data)[row * values.pitch + column * values.step];
}

// A function of one operand gets it twice.
template <typename Operand, typename Result, typename Function>
uint32_t apply(TileCall call, const Function& function) {
  for (int64_t row = 0; row < call.rows; ++row) {
    Result* result = &element<Result>(call.result, row, 0);
    for (int64_t column = 0; column < call.columns; ++column) {
      result[column] =
          static_cast<Result>(function(element<Operand>(call.operands[0], row, column),
                                       element<Operand>(call.operands[1], row, column)));
    }
  }
  return 0;
}

// As Python's, which avoids the rounding of a plain quotient.
template <typename T>
T floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  T quotient = (a - rest) / b;
  if (rest != 0 && (b < 0) != (rest < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T whole = std::floor(quotient);
  return quotient - whole > T{0.5} ? whole + 1 : whole;
}

template <typename T>
T with_sign_of_divisor(T rest, T divisor) {
  return rest != 0 && (divisor < 0) != (rest < 0) ? rest + divisor : rest;
}

double hard_sigmoid(double x) {
  return std::clamp(x + 3, 0.0, 6.0) / 6;
}

double gelu_tanh(double x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + std::tanh(kScale * (x + 0.044715 * x * x * x)));
}

double log_gamma(double x) {
#if defined(__linux__)
  int sign = 0;  // the plain function writes it to a global
  return lgamma_r(x, &sign);
#else
  return std::lgamma(x);
#endif
}

double evaluate(ScalarFn fn, double a, double b) {
  switch (fn) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kFloorDiv: return floor_divide(a, b);
    case kFmod: return std::fmod(a, b);
    case kRemainder: return with_sign_of_divisor(std::fmod(a, b), b);
    case kPow: return std::pow(a, b);
    case kMin: return combine(Reduction::kMin, a, b);
    case kMax: return combine(Reduction::kMax, a, b);
    case kNeg: return -a;
    case kAbs: return std::fabs(a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kTrunc: return std::trunc(a);
    case kRound: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kRsqrt: return 1 / std::sqrt(a);
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kLog2: return std::log2(a);
    case kLog10: return std::log10(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kAtan2: return std::atan2(a, b);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kErf: return std::erf(a);
    case kErfc: return std::erfc(a);
    case kLgamma: return log_gamma(a);
    case kHypot: return std::hypot(a, b);
    case kCopySign: return std::copysign(a, b);
    case kRelu: return a < 0 ? 0 : a;
    case kSigmoid: return 1 / (1 + std::exp(-a));
    case kSilu: return a / (1 + std::exp(-a));
    case kGelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case kGeluTanh: return gelu_tanh(a);
    case kHardSigmoid: return hard_sigmoid(a);
    case kHardSwish: return a * hard_sigmoid(a);
    default: return a;
  }
}

int64_t negate(int64_t value) {
  return multiply<int64_t>(value, -1);
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  int64_t result = 1;
  for (; exponent != 0; exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 != 0) result = multiply(result, base);
  }
  return result;
}

int64_t divide(ScalarFn fn, int64_t a, int64_t b, uint32_t& errors) {
  if (b == 0) {
    errors |= kDivisionByZero;
    return 0;
  }
  // Dividing the least integer by -1 would trap.
  const int64_t quotient = b == -1 ? negate(a) : a / b;
  const int64_t rest = b == -1 ? 0 : a % b;
  switch (fn) {
    case kDiv: return quotient;
    case kFloorDiv: return rest != 0 && (rest < 0) != (b < 0) ? quotient - 1 : quotient;
    case kFmod: return rest;
    default: return with_sign_of_divisor(rest, b);
  }
}

int64_t evaluate(ScalarFn fn, int64_t a, int64_t b, uint32_t& errors) {
  const bool shifts_all_out = b < 0 || b >= 64;
  switch (fn) {
    case kAdd: return add(a, b);
    case kSub: return add(a, negate(b));
    case kMul: return multiply(a, b);
    case kDiv:
    case kFloorDiv:
    case kFmod:
    case kRemainder: return divide(fn, a, b, errors);
    case kPow: return power(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kNeg: return negate(a);
    case kAbs: return a < 0 ? negate(a) : a;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kNot: return ~a;
    case kShiftLeft: return shifts_all_out ? 0 : a << b;
    case kShiftRight: return a >> (shifts_all_out ? 63 : b);
    case kRelu: return std::max<int64_t>(a, 0);
    default: return a;
  }
}

// Cuts an integer down to the range of a dtype.
class Wrap {
 public:
  explicit Wrap(DType dtype)
      : spare_bits_(64 - 8 * size_of(dtype)), mask_(dtype == DType::kUInt8 ? UINT8_MAX : -1) {}

  int64_t operator()(int64_t value) const { return (value << spare_bits_ >> spare_bits_) & mask_; }

 private:
  int spare_bits_;
  int64_t mask_;
};

template <typename T>
uint32_t real_function(const TileCall& call) {
  // Its steps must round as a float's do.
  if (call.fn == kFloorDiv) return apply<T, T>(call, floor_divide<T>);
  return apply<T, T>(call, [fn = call.fn](double a, double b) { return evaluate(fn, a, b); });
}

uint32_t integer_function(const TileCall& call) {
  const Wrap wrap(call.dtype);
  const auto run = [&](auto function) {
    return apply<int64_t, int64_t>(call,
                                   [&](int64_t a, int64_t b) { return wrap(function(a, b)); });
  };
  // Index arithmetic is common enough for loops of its own.
  if (call.fn == kAdd) return run([](int64_t a, int64_t b) { return add(a, b); });
  if (call.fn == kMul) return run([](int64_t a, int64_t b) { return multiply(a, b); });
  uint32_t errors = 0;
  run([&errors, fn = call.fn](int64_t a, int64_t b) { return evaluate(fn, a, b, errors); });
  return errors;
}

uint32_t bool_function(const TileCall& call) {
  uint32_t errors = 0;
  apply<float, float>(call, [&](float a, float b) {
    return evaluate(call.fn, a != 0 ? 1 : 0, b != 0 ? 1 : 0, errors) != 0;
  });
  return errors;
}

template <typename T>
uint32_t compare(const TileCall& call) {
  switch (call.fn) {
    case kEqual: return apply<T, float>(call, [](T a, T b) { return a == b; });
    case kNotEqual: return apply<T, float>(call, [](T a, T b) { return a != b; });
    case kLess: return apply<T, float>(call, [](T a, T b) { return a < b; });
    default: return apply<T, float>(call, [](T a, T b) { return a <= b; });
  }
}

template <typename T>
uint32_t select(const TileCall& call) {
  for (int64_t row = 0; row < call.rows; ++row) {
    for (int64_t column = 0; column < call.columns; ++column) {
      const bool holds = element<float>(call.operands[0], row, column) != 0;
      element<T>(call.result, row, column) = element<T>(call.operands[holds ? 1 : 2], row, column);
    }
  }
  return 0;
}

// A half type is reached by way of a float, and a second instruction.
template <typename T>
uint32_t cast(const TileCall& call) {
  const DType dtype = call.dtype;
  if (dtype == DType::kBool) return apply<T, float>(call, [](T a, T) { return a != 0; });
  if (dtype == DType::kFloat64) return apply<T, double>(call, [](T a, T) { return a; });
  if (is_float(dtype)) return apply<T, float>(call, [](T a, T) { return a; });
  return apply<T, int64_t>(call, [dtype, wrap = Wrap(dtype)](T a, T) {
    return wrap(std::is_integral_v<T> ? static_cast<int64_t>(a) : to_integer(a, dtype));
  });
}

template <typename T>
TileFunction find(ScalarFn fn) {
  if (fn == kCast) return cast<T>;
  if (fn == kSelect) return select<T>;
  if (info_of(fn).gives_bool) return compare<T>;
  if constexpr (std::is_integral_v<T>) {
    return integer_function;
  } else {
    return real_function<T>;
  }
}

}  // namespace

TileFunction find_scalar_function(ScalarFn fn, DType operand) {
  if (operand == DType::kBool && fn != kCast) return bool_function;
  return with_compute_type(held_as(operand), [&](auto zero) { return find<decltype(zero)>(fn); });
}

}  // namespace ingot::cpu
