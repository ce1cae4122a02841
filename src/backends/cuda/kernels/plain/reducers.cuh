// The ways to combine values, and how threads pool what they have combined. The order of
// combination depends on nothing but sizes, so results repeat exactly.
#pragma once

#include "plain/access.cuh"

template <typename T>
INGOT_DEVICE T highest() {
  if constexpr (kIsFloat<T>) {
    return infinity();
  } else if constexpr (static_cast<T>(-1) > 0) {
    return static_cast<T>(-1);
  } else {
    return static_cast<T>(~0ULL >> (65 - 8 * sizeof(T)));
  }
}

template <typename T>
INGOT_DEVICE T lowest() {
  if constexpr (kIsFloat<T>) {
    return -infinity();
  } else {
    return scalar::bit_not(highest<T>());
  }
}

template <typename T>
struct ValueReducer {
  using State = T;
  static INGOT_DEVICE T lift(T value, Index /*position*/) { return value; }
  static INGOT_DEVICE T finish(T state, Index /*count*/) { return state; }
};

template <typename T>
struct Sum : ValueReducer<T> {
  static INGOT_DEVICE T identity() { return 0; }
  static INGOT_DEVICE T combine(T a, T b) { return scalar::add(a, b); }
};

template <typename T>
struct Mean : Sum<T> {
  static INGOT_DEVICE T finish(T sum, Index count) {
    return kIsFloat<T> ? sum * (T{1} / count) : sum / count;
  }
};

template <typename T>
struct Product : ValueReducer<T> {
  static INGOT_DEVICE T identity() { return 1; }
  static INGOT_DEVICE T combine(T a, T b) { return scalar::mul(a, b); }
};

template <typename T>
struct Max : ValueReducer<T> {
  static INGOT_DEVICE T identity() { return lowest<T>(); }
  static INGOT_DEVICE T combine(T a, T b) { return scalar::max(a, b); }
};

template <typename T>
struct Min : ValueReducer<T> {
  static INGOT_DEVICE T identity() { return highest<T>(); }
  static INGOT_DEVICE T combine(T a, T b) { return scalar::min(a, b); }
};

template <typename T>
struct Last : ValueReducer<T> {
  static INGOT_DEVICE T combine(T /*a*/, T b) { return b; }
};

template <typename T, bool kIsMax>
struct ArgReducer {
  struct State {
    T value;
    Index position;
  };

  static INGOT_DEVICE State identity() {
    return {kIsMax ? lowest<T>() : highest<T>(), highest<Index>()};
  }
  static INGOT_DEVICE State lift(T value, Index position) { return {value, position}; }
  static INGOT_DEVICE bool beats(T a, T b) {
    return (kIsMax ? a > b : a < b) || (a != a && b == b);
  }
  static INGOT_DEVICE State combine(State a, State b) {
    if (beats(a.value, b.value)) return a;
    return beats(b.value, a.value) || b.position < a.position ? b : a;
  }
  static INGOT_DEVICE int64 finish(State state, Index /*count*/) { return state.position; }
};

template <typename T>
using ArgMax = ArgReducer<T, true>;
template <typename T>
using ArgMin = ArgReducer<T, false>;

constexpr unsigned kWholeWarp = 0xffffffffU;

template <typename T>
INGOT_DEVICE T from_lane_xor(T value, int mask) {
  if constexpr (__is_class(T)) {
    return {from_lane_xor(value.value, mask), from_lane_xor(value.position, mask)};
  } else {
    return static_cast<T>(__shfl_xor_sync(kWholeWarp, +value, mask));
  }
}

// Over the lanes of a warp whose numbers differ only in the bits from kLow up to below kHigh.
template <typename Reducer, int kLow, int kHigh>
INGOT_DEVICE auto combine_in_warp(typename Reducer::State state) {
#pragma unroll
  for (int mask = kLow; mask < kHigh; mask *= 2) {
    state = Reducer::combine(state, from_lane_xor(state, mask));
  }
  return state;
}

// Over a team of kTeam neighbouring threads, all of which get the result. A team is a power of two
// within a warp, or else the whole block.
template <typename Reducer, int kTeam>
INGOT_DEVICE auto combine_in_team(typename Reducer::State state) {
  state = combine_in_warp<Reducer, 1, (kTeam < 32 ? kTeam : 32)>(state);
  if constexpr (kTeam > 32) {
    __shared__ typename Reducer::State of_warp[kTeam / 32];
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = state;
    __syncthreads();
    state = of_warp[0];
#pragma unroll
    for (int warp = 1; warp < kTeam / 32; ++warp) state = Reducer::combine(state, of_warp[warp]);
    __syncthreads();
  }
  return state;
}

// A thread's place when each row has a team. Spare teams shadow the last row, to join in shuffles.
template <int kTeam, int kThreads>
struct TeamPlace {
  int member = threadIdx.x % kTeam;
  Index row;
  bool is_spare;

  INGOT_DEVICE explicit TeamPlace(Index rows) {
    const Index team = static_cast<Index>(blockIdx.x) * (kThreads / kTeam) + threadIdx.x / kTeam;
    row = at_most(team, rows - 1);
    is_spare = team >= rows;
  }
};
