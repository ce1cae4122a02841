// A Python expression on input sizes, and the two ways to turn it into a condition on sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/size.h"

namespace ingot::frontend {

struct GuardExpression {
  enum class Kind : uint8_t {
    kSize,
    kReal,
    kAdd,
    kSub,
    kMul,
    kDiv,
    kFloorDiv,
    kMod,
    kPow,
    kMin,  // also "and"
    kMax,  // also "or"
    kEqual,
    kLess,
    kLessEqual,
    kAbs,
    kFloor,
    kCeil,
    kTrunc,
    kRound,
    kSqrt,
  };

  Kind kind = Kind::kSize;
  std::vector<GuardExpression> operands;
  Size size;
  double real = 0;
};

// 1 where the expression holds and 0 elsewhere, if integer arithmetic can say so.
std::optional<Size> exact_condition(const GuardExpression& expression);

// 1 over a range of each size, round the example's, throughout which the expression holds in
// floating point as Python computes it. So it errs only by refusing.
std::optional<Size> condition_near_example(const GuardExpression& expression);

}  // namespace ingot::frontend
