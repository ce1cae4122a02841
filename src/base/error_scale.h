// The magnitude that an output's error is measured against: the largest finite one expected.
#pragma once

#include <algorithm>
#include <cmath>

namespace ingot {

// A mask's fill, such as -1e9, would hide every error, so it is left out where it is reproduced
// exactly. python/ingot/_torch/comparison.py has the same rule.
class ErrorScale {
 public:
  void add(double expected, bool is_matched) {
    const double size = std::fabs(expected);
    if (!std::isfinite(size)) return;
    if (size > largest_) {
      next_ = largest_;
      largest_ = size;
      is_largest_matched_ = true;
    }
    if (size == largest_) {
      is_largest_matched_ = is_largest_matched_ && is_matched;
    } else {
      next_ = std::max(next_, size);
    }
  }

  double value() const {
    const bool is_fill = is_largest_matched_ && largest_ >= kSmallestFill && next_ > 0 &&
                         largest_ >= kSmallestLead * next_;
    return is_fill ? next_ : largest_;
  }

 private:
  static constexpr double kSmallestFill = 1e4;
  static constexpr double kSmallestLead = 100;

  double largest_ = 0;
  double next_ = 0;
  bool is_largest_matched_ = false;
};

}  // namespace ingot
