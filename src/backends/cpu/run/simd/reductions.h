// Reductions as types, and the loop that runs one along a row.
#pragma once

#include "backends/cpu/run/row_functions.h"
#include "backends/cpu/run/simd/math.h"

namespace ingot::cpu::INGOT_ISA {

struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return a + b; }
};

struct Product {
  static constexpr float kIdentity = 1;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return a * b; }
};

struct Maximum {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return maximum(a, b); }
};

struct Minimum {
  static constexpr float kIdentity = kInfinity;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return minimum(a, b); }
};

template <typename Op>
HWY_INLINE float combine_lanes(Floats values) {
  // Each step pairs lanes that differ in one more bit of their number.
  values = Op::combine(values, hn::Reverse2(kFloats, values));
  values = Op::combine(values, hn::Reverse4(kFloats, values));
  if constexpr (kLanes > 4) values = Op::combine(values, hn::SwapAdjacentBlocks(values));
  if constexpr (kLanes > 8) values = Op::combine(values, hn::Reverse(kFloats, values));
  return hn::GetLane(values);
}

// Reduces `term` of each vector of a row.
template <typename Op, typename Term>
HWY_INLINE float reduce_row(const float* row, int64_t count, const Term& term) {
  const Floats identity = splat(Op::kIdentity);
  Floats a = identity;
  Floats b = identity;
  Floats c = identity;
  Floats d = identity;
  for (; count >= 4 * kLanes; count -= 4 * kLanes, row += 4 * kLanes) {
    a = Op::combine(a, term(load(row)));
    b = Op::combine(b, term(load(row + kLanes)));
    c = Op::combine(c, term(load(row + 2 * kLanes)));
    d = Op::combine(d, term(load(row + 3 * kLanes)));
  }
  for (; count >= kLanes; count -= kLanes, row += kLanes) a = Op::combine(a, term(load(row)));
  if (count > 0) {
    const Floats last = term(load_first(row, count));
    b = Op::combine(b, hn::IfThenElse(hn::FirstN(kFloats, count), last, identity));
  }
  return combine_lanes<Op>(Op::combine(Op::combine(a, b), Op::combine(c, d)));
}

struct Itself {
  HWY_INLINE Floats operator()(Floats x) const { return x; }
};

template <typename Visit>
HWY_INLINE void for_each_tap(const PoolWindow& window, const Visit& visit) {
  for (int64_t i = 0; i < window.counts[0]; ++i) {
    for (int64_t j = 0; j < window.counts[1]; ++j) {
      const int64_t line = i * window.strides[0] + j * window.strides[1];
      for (int64_t k = 0; k < window.counts[2]; ++k) visit(line + k * window.strides[2]);
    }
  }
}

}  // namespace ingot::cpu::INGOT_ISA
