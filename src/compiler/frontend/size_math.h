// Python's arithmetic on sizes beyond the ring operations: truth values, and exact fractions.
#pragma once

#include <optional>

#include "compiler/ir/size.h"

namespace ingot::frontend {

// A truth value is a size that is 0 or 1, so `min` is "and" and `max` is "or".
Size is_less_equal(const Size& a, const Size& b);
Size is_equal(const Size& a, const Size& b);
Size choose(const Size& condition, const Size& if_true, const Size& if_false);

// A Python float made from sizes, for as long as no step of it can have rounded in a way that
// would show after `floor` or `ceil`.
struct Fraction {
  Size numerator;
  Size denominator = 1;  // positive
  bool is_exact =
      true;  // false once a division has rounded: only rounding to an integer may follow

  static std::optional<Fraction> from(double value);
  Size floor() const { return floor_div(numerator, denominator); }
  Size ceil() const { return -floor_div(-numerator, denominator); }
  Size trunc() const;
};

std::optional<Fraction> add(const Fraction& a, const Fraction& b);
std::optional<Fraction> multiply(const Fraction& a, const Fraction& b);
std::optional<Fraction> divide(const Fraction& a, const Fraction& b);
std::optional<Size> power(const Size& base, const Size& exponent);

}  // namespace ingot::frontend
