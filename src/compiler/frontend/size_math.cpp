#include "compiler/frontend/size_math.h"

#include <bit>
#include <cmath>

namespace ingot::frontend {
namespace {

// Small enough that sums and products with sizes stay exact in a double.
constexpr int64_t kLargestDenominator = 1 << 12;
constexpr double kLargestConstant = 1 << 30;

bool is_power_of_two(const Size& size) {
  return size.is_constant() && std::has_single_bit(static_cast<uint64_t>(size.value()));
}

}  // namespace

Size is_less_equal(const Size& a, const Size& b) {
  return min(max(b - a + 1, 0), 1);
}

Size is_equal(const Size& a, const Size& b) {
  return min(is_less_equal(a, b), is_less_equal(b, a));
}

Size choose(const Size& condition, const Size& if_true, const Size& if_false) {
  return if_false + condition * (if_true - if_false);
}

std::optional<Fraction> Fraction::from(double value) {
  if (!(std::abs(value) <= kLargestConstant)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kLargestDenominator; denominator *= 2) {
    const double scaled = value * denominator;
    if (scaled == std::floor(scaled)) return Fraction{static_cast<int64_t>(scaled), denominator};
  }
  return std::nullopt;
}

Size Fraction::trunc() const {
  return known_less_equal(0, numerator) ? floor() : max(floor(), 0) + min(ceil(), 0);
}

std::optional<Fraction> add(const Fraction& a, const Fraction& b) {
  if (!a.is_exact || !b.is_exact) return std::nullopt;
  return Fraction{a.numerator * b.denominator + b.numerator * a.denominator,
                  a.denominator * b.denominator};
}

std::optional<Fraction> multiply(const Fraction& a, const Fraction& b) {
  if (!a.is_exact || !b.is_exact) return std::nullopt;
  return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
}

std::optional<Fraction> divide(const Fraction& a, const Fraction& b) {
  if (!a.is_exact || !b.is_exact || !known_less_equal(0, b.numerator)) return std::nullopt;
  return Fraction{a.numerator * b.denominator, a.denominator * b.numerator,
                  is_power_of_two(b.numerator)};
}

std::optional<Size> power(const Size& base, const Size& exponent) {
  constexpr int64_t kLargestExponent = 62;
  if (!exponent.is_constant() || exponent.value() < 0 || exponent.value() > kLargestExponent) {
    return std::nullopt;
  }
  Size result = 1;
  for (int64_t i = 0; i < exponent.value(); ++i) result = result * base;
  return result;
}

}  // namespace ingot::frontend
