#include "backends/cpu/run/tile_functions.h"

#include "backends/cpu/run/simd/halves.h"
#include "backends/cpu/run/simd/math.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// Walks along a row of an operand.
class Reader {
 public:
  HWY_INLINE Reader(const TileValues& values, int64_t row)
      : next_(static_cast<const float*>(values.data) + row * values.pitch),
        advance_(values.step * kLanes) {}

  HWY_INLINE Floats next() {
    const Floats values = load(next_);
    next_ += advance_;
    return values;
  }
  HWY_INLINE Floats last(int64_t count) const { return load_first(next_, count); }

 private:
  const float* next_;
  int64_t advance_;
};

// Loads of operands that the function ignores are optimised away.
template <Floats (*Function)(Floats, Floats, Floats)>
[[gnu::flatten, gnu::noinline]] uint32_t ternary(const TileCall& call) {
  const int64_t whole = call.columns / kLanes * kLanes;
  const int64_t rest = call.columns - whole;
  for (int64_t row = 0; row < call.rows; ++row) {
    float* result = static_cast<float*>(call.result.data) + row * call.result.pitch;
    Reader a(call.operands[0], row);
    Reader b(call.operands[1], row);
    Reader c(call.operands[2], row);
#pragma GCC unroll 2
    for (int64_t column = 0; column < whole; column += kLanes) {
      store(Function(a.next(), b.next(), c.next()), result + column);
    }
    if (rest > 0) {
      store_first(Function(a.last(rest), b.last(rest), c.last(rest)), result + whole, rest);
    }
  }
  return 0;
}

template <Floats (*Function)(Floats, Floats)>
Floats of_first_two(Floats a, Floats b, Floats /*unused*/) {
  return Function(a, b);
}

template <Floats (*Function)(Floats)>
Floats of_first(Floats a, Floats /*unused*/, Floats /*unused*/) {
  return Function(a);
}

// A long function is a chain of dependent instructions, so it takes four vectors side by side: from
// four rows while there are as many, and then from one.
template <Floats (*Function)(Floats)>
[[gnu::flatten]] uint32_t interleaved(const TileCall& call) {
  const TileValues x = call.operands[0];
  const TileValues y = call.result;
  const int64_t rows = call.rows;
  const int64_t columns = call.columns;
  for (int64_t row = 0; row < rows;) {
    const bool is_down = row + 4 <= rows;
    const int64_t x_gap = is_down ? x.pitch : x.step * kLanes;
    const int64_t y_gap = is_down ? y.pitch : kLanes;
    const int64_t advance = is_down ? kLanes : 4 * kLanes;
    const float* from = static_cast<const float*>(x.data) + row * x.pitch;
    float* to = static_cast<float*>(y.data) + row * y.pitch;
    int64_t left = columns;
    for (; left >= advance; left -= advance, from += advance * x.step, to += advance) {
      const Floats a = Function(load(from));
      const Floats b = Function(load(from + x_gap));
      const Floats c = Function(load(from + 2 * x_gap));
      const Floats d = Function(load(from + 3 * x_gap));
      store(a, to);
      store(b, to + y_gap);
      store(c, to + 2 * y_gap);
      store(d, to + 3 * y_gap);
    }
    const int64_t height = is_down ? 4 : 1;
    if (left > 0) {
      const TileValues rest{const_cast<float*>(from), x.pitch, x.step};
      ternary<of_first<Function>>({{to, y.pitch, 1}, {rest, rest, rest}, height, left});
    }
    row += height;
  }
  return 0;
}

template <Floats (*Function)(Floats, Floats)>
constexpr TileFunction kBinary = ternary<of_first_two<Function>>;
template <Floats (*Function)(Floats)>
constexpr TileFunction kUnary = ternary<of_first<Function>>;

// clang-format off
Floats as_bool(hn::Mask<FloatTag> mask) { return hn::IfThenElseZero(mask, splat(1)); }
Floats equal(Floats a, Floats b) { return as_bool(hn::Eq(a, b)); }
Floats not_equal(Floats a, Floats b) { return hn::IfThenZeroElse(hn::Eq(a, b), splat(1)); }
Floats less(Floats a, Floats b) { return as_bool(hn::Lt(a, b)); }
Floats less_equal(Floats a, Floats b) { return as_bool(hn::Le(a, b)); }
Floats is_zero(Floats x) { return equal(x, splat(0)); }
Floats is_not_zero(Floats x) { return not_equal(x, splat(0)); }
Floats either(Floats a, Floats b) { return hn::Or(a, b); }
Floats choose(Floats test, Floats a, Floats b) { return hn::IfThenElse(hn::Eq(test, splat(0)), b, a); }

Floats add(Floats a, Floats b) { return a + b; }
Floats subtract(Floats a, Floats b) { return a - b; }
Floats multiply(Floats a, Floats b) { return a * b; }
Floats divide(Floats a, Floats b) { return a / b; }
Floats copy_sign(Floats a, Floats b) { return hn::CopySign(a, b); }
Floats negate(Floats x) { return hn::Neg(x); }
Floats absolute(Floats x) { return hn::Abs(x); }
Floats floor(Floats x) { return hn::Floor(x); }
Floats ceil(Floats x) { return hn::Ceil(x); }
Floats trunc(Floats x) { return hn::Trunc(x); }
Floats round(Floats x) { return hn::Round(x); }
Floats sqrt(Floats x) { return hn::Sqrt(x); }
Floats rsqrt(Floats x) { return splat(1) / hn::Sqrt(x); }
// clang-format on

template <typename Format>
Floats rounded_to(Floats x) {
  uint16_t lanes[kLanes];
  Format::write(x, lanes);
  return Format::read(lanes);
}

Floats log(Floats x) {
  const auto is_subnormal = hn::Lt(x, splat(0x1p-126F));
  const Ints32 bits = hn::BitCast(kInts32, hn::IfThenElse(is_subnormal, x * splat(0x1p23F), x));
  // x is m times two to the n, with m within a factor of the root of two from one.
  const Ints32 exponent = hn::ShiftRight<23>(bits - hn::BitCast(kInts32, splat(0.707106781F)));
  const Floats m = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Floats n = hn::ConvertTo(kFloats, exponent) - hn::IfThenElseZero(is_subnormal, splat(23));
  // log(m) is 2 atanh(s). Since 2s = f - sf, the leading term can be the exact f.
  const Floats f = m - splat(1);
  const Floats s = f / (m + splat(1));
  const Floats series = s * s * polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Floats small = hn::MulAdd(s, series - f, n * splat(1.42860682e-6F));
  const Floats result = hn::MulAdd(n, splat(0x1.62e4p-1F), f + small);

  const Floats otherwise = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));
  const auto is_ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  return hn::IfThenElse(is_ordinary, result, otherwise);
}

// The quotient makes up for what was lost in adding one.
Floats log1p(Floats x) {
  const Floats sum = x + splat(1);
  const auto is_itself = hn::Or(hn::Eq(sum, splat(1)), hn::Eq(x, splat(kInfinity)));
  return hn::IfThenElse(is_itself, x, log(sum) * (x / (sum - splat(1))));
}

Floats expm1(Floats x) {
  const Floats rest = polynomial(x, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                 1.0F / 5040, 1.0F / 40320);
  const Floats small = hn::CopySign(hn::MulAdd(x * x, rest, x), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.5F)), small, exp(x) - splat(1));
}

TileFunction find_bool_function(ScalarFn fn) {
  using enum ScalarFn;
  switch (fn) {
    case kCast: return kUnary<is_not_zero>;
    case kEqual: return kBinary<equal>;
    case kNotEqual:
    case kXor: return kBinary<not_equal>;
    case kLess: return kBinary<less>;
    case kLessEqual: return kBinary<less_equal>;
    case kAnd:
    case kMul:
    case kMin: return kBinary<multiply>;
    case kOr:
    case kAdd:
    case kMax: return kBinary<either>;
    case kNot: return kUnary<is_zero>;
    default: return nullptr;
  }
}

TileFunction find_float_function(ScalarFn fn) {
  using enum ScalarFn;
  switch (fn) {
    case kAdd: return kBinary<add>;
    case kSub: return kBinary<subtract>;
    case kMul: return kBinary<multiply>;
    case kDiv: return kBinary<divide>;
    case kMin: return kBinary<minimum>;
    case kMax: return kBinary<maximum>;
    case kCopySign: return kBinary<copy_sign>;
    case kNeg: return kUnary<negate>;
    case kAbs: return kUnary<absolute>;
    case kFloor: return kUnary<floor>;
    case kCeil: return kUnary<ceil>;
    case kTrunc: return kUnary<trunc>;
    case kRound: return kUnary<round>;
    case kSqrt: return kUnary<sqrt>;
    case kRsqrt: return kUnary<rsqrt>;
    case kExp: return interleaved<exp>;
    case kExpm1: return kUnary<expm1>;
    case kLog: return kUnary<log>;
    case kLog1p: return kUnary<log1p>;
    case kTanh: return interleaved<tanh>;
    case kErf: return interleaved<erf>;
    case kRelu: return kUnary<relu>;
    case kSigmoid: return interleaved<sigmoid>;
    case kSilu: return interleaved<silu>;
    case kGelu: return interleaved<gelu>;
    case kGeluTanh: return interleaved<gelu_tanh>;
    case kHardSigmoid: return kUnary<hard_sigmoid>;
    case kHardSwish: return kUnary<hard_swish>;
    default: return nullptr;
  }
}

}  // namespace

TileFunction find_vector_function(ScalarFn fn, DType result) {
  if (fn == ScalarFn::kSelect) return ternary<choose>;
  if (result == DType::kBool) return find_bool_function(fn);
  if (fn != ScalarFn::kCast) return find_float_function(fn);
  if (result == DType::kFloat16) return kUnary<rounded_to<Float16Format>>;
  return result == DType::kBFloat16 ? kUnary<rounded_to<BFloat16Format>> : nullptr;
}

}  // namespace ingot::cpu::INGOT_ISA
