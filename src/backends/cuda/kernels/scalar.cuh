// The functions of base/scalar.h, by their names there, on value types.
#pragma once

#include "common.cuh"

#pragma nv_diag_suppress 186  // comparing an unsigned value with zero, as generic code does

template <bool kCondition, typename A, typename B>
struct Choice {
  using Type = A;
};
template <typename A, typename B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kCondition, typename A, typename B>
using Choose = typename Choice<kCondition, A, B>::Type;

template <typename A, typename B>
constexpr bool kIsSame = false;
template <typename A>
constexpr bool kIsSame<A, A> = true;

template <typename T>
constexpr bool kIsFloat = kIsSame<T, float> || kIsSame<T, double>;

constexpr unsigned kIndexOutOfRange = 1;
constexpr unsigned kDivisionByZero = 2;

__device__ __forceinline__ float infinity() {
  return __int_as_float(0x7f800000);
}

__device__ __forceinline__ float approximate_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ __forceinline__ float approximate_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

constexpr float kLog2E = 1.4426950408889634F;

// What products of these weights are summed in.
template <typename Weight>
using SumOf = Choose<kIsSame<Weight, signed char>, int, ValueOf<Weight>>;

// A float on its way to being an 8-bit code: it is still to be rounded and clamped to T's range.
template <typename T>
struct Unrounded {
  float value;

  __device__ __forceinline__ operator T() const {
    int code;
    if constexpr (kIsSame<T, signed char>) {
      asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(code) : "f"(value));
    } else {
      asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(code) : "f"(value));
    }
    return static_cast<T>(code);
  }
};

// Four codes as a word. From sm_86 on, the assembler makes two instructions of this.
template <typename T>
__device__ __forceinline__ unsigned pack_codes(const Unrounded<T>* four) {
  unsigned word = 0;
#pragma unroll
  for (int i = 2; i >= 0; i -= 2) {
    const int low = __float2int_rn(four[i].value);
    const int high = __float2int_rn(four[i + 1].value);
    if constexpr (kIsSame<T, signed char>) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    }
  }
  return word;
}

namespace scalar {

// Integer arithmetic is done in this type, in which it wraps round.
template <typename T>
using Wrapping = Choose<kIsFloat<T>, T, Choose<sizeof(T) == 8, unsigned long long, unsigned>>;

#define INGOT_SCALAR    \
  template <typename T> \
  __device__ __forceinline__

template <typename To, typename From>
__device__ __forceinline__ To cast(From a) {
  // The hardware saturates, where PyTorch keeps the low bits.
  if constexpr (kIsFloat<From> && sizeof(To) < 4 && !kIsSame<To, bool>) {
    return static_cast<To>(static_cast<int>(a));
  } else {
    return static_cast<To>(a);
  }
}

INGOT_SCALAR T select(bool condition, T a, T b) {
  return condition ? a : b;
}

INGOT_SCALAR T add(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
}

INGOT_SCALAR T sub(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b));
}

INGOT_SCALAR T mul(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
}

INGOT_SCALAR T neg(T a) {
  return static_cast<T>(-Wrapping<T>(a));
}

INGOT_SCALAR T abs(T a) {
  if constexpr (kIsFloat<T>) {
    return ::fabs(a);
  } else {
    return a < 0 ? neg(a) : a;
  }
}

// An integer that is safe to divide by.
INGOT_SCALAR T divisor(T b, unsigned* error_word) {
  if (b != 0) return b;
  atomicOr(error_word, kDivisionByZero);
  return 1;
}

INGOT_SCALAR T div(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a / b;
  } else {
    return int64{b} == -1 ? neg(a) : static_cast<T>(a / b);
  }
}

INGOT_SCALAR T fmod(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return ::fmod(a, b);
  } else {
    return int64{b} == -1 ? T{0} : static_cast<T>(a % b);
  }
}

INGOT_SCALAR T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? add(rest, b) : rest;
}

INGOT_SCALAR T floor_div(T a, T b) {
  const T rest = fmod(a, b);
  const bool rounds_up = rest != 0 && (rest < 0) != (b < 0);
  if constexpr (kIsFloat<T>) {
    if (b == 0) return a / b;
    const T quotient = (a - rest) / b - T(rounds_up);
    if (quotient == 0) return ::copysign(T{0}, a / b);
    const T below = ::floor(quotient);
    return quotient - below > T(0.5) ? below + 1 : below;
  } else {
    return sub(div(a, b), T(rounds_up));
  }
}

INGOT_SCALAR T pow(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return ::pow(a, b);
  } else {
    if (b < 0 && a != 1 && int64{a} != -1) return 0;
    T result = 1;
    for (Wrapping<T> rest = b < 0 ? b & 1 : b; rest != 0; rest >>= 1) {
      if (rest & 1) result = mul(result, a);
      a = mul(a, a);
    }
    return result;
  }
}

INGOT_SCALAR T min(T a, T b) {
  return a < b || a != a ? a : b;
}

INGOT_SCALAR T max(T a, T b) {
  return a > b || a != a ? a : b;
}

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

#define INGOT_OPERATOR(Result, name, symbol) \
  INGOT_SCALAR Result name(T a, T b) {       \
    return static_cast<Result>(a symbol b);  \
  }
INGOT_OPERATOR(bool, equal, ==)
INGOT_OPERATOR(bool, not_equal, !=)
INGOT_OPERATOR(bool, less, <)
INGOT_OPERATOR(bool, less_equal, <=)
INGOT_OPERATOR(T, bit_and, &)
INGOT_OPERATOR(T, bit_or, |)
INGOT_OPERATOR(T, bit_xor, ^)
#undef INGOT_OPERATOR

INGOT_SCALAR T bit_not(T a) {
  return kIsSame<T, bool> ? static_cast<T>(!a) : static_cast<T>(~Wrapping<T>(a));
}

INGOT_SCALAR T shift_left(T a, T b) {
  return Wrapping<T>(b) >= 8 * sizeof(T) ? T{0} : static_cast<T>(Wrapping<T>(a) << b);
}

INGOT_SCALAR T shift_right(T a, T b) {
  return static_cast<T>(Wrapping<T>(b) >= 8 * sizeof(T) ? -int{a < 0} : a >> b);
}

INGOT_SCALAR T round(T a) {
  return ::rint(a);
}

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::ceil, ::copysign, ::cos, ::cosh;
using ::erf, ::erfc, ::exp, ::expm1, ::floor, ::hypot, ::lgamma, ::log, ::log10, ::log1p, ::log2;
using ::rsqrt, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc;

INGOT_SCALAR T relu(T a) {
  return max(a, T{0});
}

INGOT_SCALAR T sigmoid(T a) {
  return 1 / (1 + ::exp(-a));
}

INGOT_SCALAR T silu(T a) {
  return a / (1 + ::exp(-a));
}

INGOT_SCALAR T gelu(T a) {
  return T(0.5) * a * (1 + ::erf(a * T(0.7071067811865476)));
}

INGOT_SCALAR T gelu_tanh(T a) {
  return T(0.5) * a * (1 + ::tanh(T(0.7978845608028654) * (a + T(0.044715) * a * a * a)));
}

INGOT_SCALAR T hard_sigmoid(T a) {
  return min(max(a + 3, T{0}), T{6}) / 6;
}

INGOT_SCALAR T hard_swish(T a) {
  return a * min(max(a + 3, T{0}), T{6}) / 6;
}

#undef INGOT_SCALAR

}  // namespace scalar

// For results that will be rounded to a half type or to 8 bits. Each uses one or two special
// instructions.
namespace half_scalar {

__device__ __forceinline__ float tanh(float a) {
  float result;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
}

// a * (1 + tanh(gate)) / 2
__device__ __forceinline__ float gated(float a, float gate) {
  const float half = 0.5F * a;
  return fmaf(half, tanh(gate), half);
}

// Not by tanh, which would lose small probabilities.
__device__ __forceinline__ float sigmoid(float a) {
  return approximate_reciprocal(1 + approximate_exp2(-kLog2E * a));
}

__device__ __forceinline__ float silu(float a) {
  return gated(a, 0.5F * a);
}

// The polynomial is a minimax fit of atanh(erf(a / sqrt(2))), which adds an error of at most 3e-6.
__device__ __forceinline__ float gelu(float a) {
  const float square = a * a;
  float sum = fmaf(1.11908476e-6F, square, -3.05810497e-5F);
  sum = fmaf(sum, square, -1.24861425e-4F);
  sum = fmaf(sum, square, 3.64687907e-2F);
  return gated(a, a * fmaf(sum, square, 0.797828136F));
}

__device__ __forceinline__ float gelu_tanh(float a) {
  return gated(a, a * fmaf(a * a, 0.0356774081F, 0.797884561F));
}

__device__ __forceinline__ float hard_sigmoid(float a) {
  return scalar::min(scalar::max(a + 3, 0.0F), 6.0F) * (1.0F / 6);
}

// Saturation turns NaN into zero, but the product brings it back.
__device__ __forceinline__ float hard_swish(float a) {
  return a * __saturatef((a + 3) * (1.0F / 6));
}

}  // namespace half_scalar
