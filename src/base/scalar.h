// Scalar programs: what an elementwise node or an epilogue computes for one element.
//
// Results follow PyTorch: integers wrap round, and minimum and maximum pass NaN on. A value of a
// half type is held as a float, and only `cast` and the final store have to round it.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace ingot {

// What a function's operands may be. They all have one dtype, apart from `select`'s condition.
enum class ScalarDomain : uint8_t { kAny, kFloat, kBits /* integers and bool */ };

// X(enumerator, name, arity, domain, gives bool). Files store the position: only append.
#define INGOT_SCALAR_FUNCTIONS(X)                                           \
  X(kInput, input, 0, kAny, false)                                          \
  X(kConstant, constant, 0, kAny, false)                                    \
  X(kCast, cast, 1, kAny, false)                                            \
  X(kSelect, select, 3, kAny, false)                                        \
  X(kAdd, add, 2, kAny, false) /* on bool: or */                            \
  X(kSub, sub, 2, kAny, false)                                              \
  X(kMul, mul, 2, kAny, false) /* on bool: and */                           \
  X(kDiv, div, 2, kAny, false) /* integers truncate; see kDivisionByZero */ \
  X(kFloorDiv, floor_div, 2, kAny, false)                                   \
  X(kFmod, fmod, 2, kAny, false)           /* the dividend's sign */        \
  X(kRemainder, remainder, 2, kAny, false) /* the divisor's sign */         \
  X(kPow, pow, 2, kAny, false)                                              \
  X(kMin, min, 2, kAny, false)                                              \
  X(kMax, max, 2, kAny, false)                                              \
  X(kNeg, neg, 1, kAny, false)                                              \
  X(kAbs, abs, 1, kAny, false)                                              \
  X(kEqual, equal, 2, kAny, true)                                           \
  X(kNotEqual, not_equal, 2, kAny, true)                                    \
  X(kLess, less, 2, kAny, true)                                             \
  X(kLessEqual, less_equal, 2, kAny, true)                                  \
  X(kAnd, bit_and, 2, kBits, false)                                         \
  X(kOr, bit_or, 2, kBits, false)                                           \
  X(kXor, bit_xor, 2, kBits, false)                                         \
  X(kNot, bit_not, 1, kBits, false)                                         \
  X(kShiftLeft, shift_left, 2, kBits, false)                                \
  X(kShiftRight, shift_right, 2, kBits, false)                              \
  X(kFloor, floor, 1, kFloat, false)                                        \
  X(kCeil, ceil, 1, kFloat, false)                                          \
  X(kTrunc, trunc, 1, kFloat, false)                                        \
  X(kRound, round, 1, kFloat, false) /* halves go to even */                \
  X(kSqrt, sqrt, 1, kFloat, false)                                          \
  X(kRsqrt, rsqrt, 1, kFloat, false)                                        \
  X(kExp, exp, 1, kFloat, false)                                            \
  X(kExpm1, expm1, 1, kFloat, false)                                        \
  X(kLog, log, 1, kFloat, false)                                            \
  X(kLog1p, log1p, 1, kFloat, false)                                        \
  X(kLog2, log2, 1, kFloat, false)                                          \
  X(kLog10, log10, 1, kFloat, false)                                        \
  X(kSin, sin, 1, kFloat, false)                                            \
  X(kCos, cos, 1, kFloat, false)                                            \
  X(kTan, tan, 1, kFloat, false)                                            \
  X(kAsin, asin, 1, kFloat, false)                                          \
  X(kAcos, acos, 1, kFloat, false)                                          \
  X(kAtan, atan, 1, kFloat, false)                                          \
  X(kAtan2, atan2, 2, kFloat, false)                                        \
  X(kSinh, sinh, 1, kFloat, false)                                          \
  X(kCosh, cosh, 1, kFloat, false)                                          \
  X(kTanh, tanh, 1, kFloat, false)                                          \
  X(kAsinh, asinh, 1, kFloat, false)                                        \
  X(kAcosh, acosh, 1, kFloat, false)                                        \
  X(kAtanh, atanh, 1, kFloat, false)                                        \
  X(kErf, erf, 1, kFloat, false)                                            \
  X(kErfc, erfc, 1, kFloat, false)                                          \
  X(kLgamma, lgamma, 1, kFloat, false)                                      \
  X(kHypot, hypot, 2, kFloat, false)                                        \
  X(kCopySign, copysign, 2, kFloat, false)                                  \
  X(kRelu, relu, 1, kAny, false)                                            \
  X(kSigmoid, sigmoid, 1, kFloat, false)                                    \
  X(kSilu, silu, 1, kFloat, false)                                          \
  X(kGelu, gelu, 1, kFloat, false) /* the exact form, by erf */             \
  X(kGeluTanh, gelu_tanh, 1, kFloat, false)                                 \
  X(kHardSigmoid, hard_sigmoid, 1, kFloat, false)                           \
  X(kHardSwish, hard_swish, 1, kFloat, false)

enum class ScalarFn : uint8_t {
#define INGOT_ENUMERATOR(enumerator, name, arity, domain, gives_bool) enumerator,
  INGOT_SCALAR_FUNCTIONS(INGOT_ENUMERATOR)
#undef INGOT_ENUMERATOR
};

struct ScalarFnInfo {
  const char* name;
  int arity;
  ScalarDomain domain;
  bool gives_bool;
};

inline constexpr ScalarFnInfo kScalarFnInfo[] = {
#define INGOT_INFO(enumerator, name, arity, domain, gives_bool) \
  {#name, arity, ScalarDomain::domain, gives_bool},
    INGOT_SCALAR_FUNCTIONS(INGOT_INFO)
#undef INGOT_INFO
};

constexpr const ScalarFnInfo& info_of(ScalarFn fn) {
  return kScalarFnInfo[static_cast<int>(fn)];
}

// One step of a program, whose result is that of its last instruction. Files store these bytes.
struct ScalarInstr {
  ScalarFn fn = ScalarFn::kInput;
  DType dtype = DType::kFloat32;  // of the result
  uint16_t operands[3] = {};      // earlier instructions; for `input`, the input's number
  int64_t bits = 0;               // for `constant`: the integer, or a double's bits

  friend bool operator==(const ScalarInstr&, const ScalarInstr&) = default;
};
static_assert(sizeof(ScalarInstr) == 16);

// Fusion stops at these, so that kernels can keep a program's values in fixed arrays.
inline constexpr int kMaxScalarInstrs = 64;
inline constexpr int kMaxScalarInputs = 12;

// Bits of a session's error word. The kernel that sets one carries on with a harmless value.
inline constexpr uint32_t kIndexOutOfRange = 1;
inline constexpr uint32_t kDivisionByZero = 2;  // of integers

}  // namespace ingot
