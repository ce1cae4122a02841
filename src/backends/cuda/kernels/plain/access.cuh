// How the plain kernels reach memory. KernelWriter defines `Index`, and gives a kernel each operand
// as a Tensor and its result as an Output, so that no kernel knows strides, dtypes or epilogues.
#pragma once

#include "scalar.cuh"

#define INGOT_DEVICE __device__ __forceinline__

using UnsignedIndex = scalar::Wrapping<Index>;

// Indices that are divided are never negative, and unsigned division is the cheaper.
INGOT_DEVICE Index quotient(Index a, Index b) {
  return static_cast<UnsignedIndex>(a) / static_cast<UnsignedIndex>(b);
}

INGOT_DEVICE Index modulo(Index a, Index b) {
  return static_cast<UnsignedIndex>(a) % static_cast<UnsignedIndex>(b);
}

INGOT_DEVICE Index divide_up(Index a, Index b) {
  return quotient(a + b - 1, b);
}

// Removes the innermost coordinate from a flat index, and returns it.
INGOT_DEVICE Index take_coordinate(Index& flat, Index size) {
  const Index coordinate = modulo(flat, size);
  flat = quotient(flat, size);
  return coordinate;
}

INGOT_DEVICE bool is_within(Index index, Index size) {
  return static_cast<UnsignedIndex>(index) < static_cast<UnsignedIndex>(size);
}

// Threads past the end repeat the last load, because a branch would make loads wait for each other.
INGOT_DEVICE Index at_most(Index index, Index last) {
  return index < last ? index : last;
}

template <int kThreads>
INGOT_DEVICE Index thread_number() {
  return static_cast<Index>(blockIdx.x) * kThreads + static_cast<int>(threadIdx.x);
}

// N neighbouring elements. Indexing widens one.
template <typename T, int N>
struct alignas(Vector<T, N>) Lanes {
  T at[N];

  INGOT_DEVICE ValueOf<T> operator[](int lane) const { return widen(at[lane]); }

  static INGOT_DEVICE Lanes from(const Lanes<ValueOf<T>, N>& values) {
    Lanes result;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) result.at[lane] = narrow<T>(values.at[lane]);
    return result;
  }
};

template <typename T>
INGOT_DEVICE unsigned narrow_pair(ValueOf<T> low, ValueOf<T> high) {
  unsigned word;
  if constexpr (kIsSame<T, short>) {
    word = __byte_perm(low, high, 0x5410);
  } else if constexpr (__CUDA_ARCH__ < 800) {
    word = __byte_perm(narrow<T>(low).bits, narrow<T>(high).bits, 0x5410);
  } else if constexpr (kIsSame<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
}

// As Lanes, for 16-bit types, but two to a register until they are used.
template <typename T, int N>
struct alignas(Vector<T, N>) Pairs {
  unsigned words[N / 2];

  INGOT_DEVICE ValueOf<T> operator[](int lane) const {
    unsigned short low, high;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(words[lane / 2]));
    if constexpr (kIsSame<T, short>) {
      return lane % 2 == 0 ? low : high;
    } else {
      return widen(T{lane % 2 == 0 ? low : high});
    }
  }

  static INGOT_DEVICE Pairs from(const Lanes<ValueOf<T>, N>& values) {
    Pairs result;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      result.words[i] = narrow_pair<T>(values.at[2 * i], values.at[2 * i + 1]);
    }
    return result;
  }
};

// As Lanes, for 8-bit integers, but four to a register.
template <typename T, int N>
struct alignas(Vector<T, N>) Quads {
  unsigned words[N / 4];

  INGOT_DEVICE T operator[](int lane) const {
    return static_cast<T>(words[lane / 4] >> lane % 4 * 8);
  }

  template <typename Value>
  static INGOT_DEVICE Quads from(const Lanes<Value, N>& values) {
    Quads result;
#pragma unroll
    for (int i = 0; i < N / 4; ++i) {
      const Value* four = &values.at[4 * i];
      if constexpr (kIsSame<Value, Unrounded<T>>) {
        result.words[i] = pack_codes(four);
      } else {
        result.words[i] = __byte_perm(__byte_perm(four[0], four[1], 0x40),
                                      __byte_perm(four[2], four[3], 0x40), 0x5410);
      }
    }
    return result;
  }
};

// `address(lane, indices...)` points to one of kLanes neighbours along the last index. If
// kIsPacked, they are contiguous and aligned, and move as one access.
template <typename T, int kLanes, bool kIsPacked, typename Address>
struct Tensor {
  static constexpr int kWidth = kLanes;
  using Value = ValueOf<T>;
  static constexpr bool kHasQuads = kIsPacked && sizeof(T) == 1 && !kIsSame<T, bool> && kWidth >= 4;
  using Stored = Choose<kIsPacked && sizeof(T) == 2, Pairs<T, kWidth + kWidth % 2>,
                        Choose<kHasQuads, Quads<T, kWidth>, Lanes<T, kWidth>>>;

  Address address;

  template <typename... Indices>
  INGOT_DEVICE Stored load(Indices... indices) const {
    if constexpr (kIsPacked) {
      return *reinterpret_cast<const Stored*>(address(0, indices...));
    } else {
      Stored result;
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) result.at[lane] = *address(lane, indices...);
      return result;
    }
  }

  template <typename... Indices>
  INGOT_DEVICE Stored load_or_zero(bool is_inside, Indices... indices) const {
    Stored result = {};
    if (is_inside) result = load(indices...);
    return result;
  }

  template <typename V = Value, typename... Indices>
  INGOT_DEVICE void store(const Lanes<V, kWidth>& values, Indices... indices) const {
    const Stored stored = Stored::from(values);
    if constexpr (kIsPacked) {
      *reinterpret_cast<Stored*>(address(0, indices...)) = stored;
    } else {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) *address(lane, indices...) = stored.at[lane];
    }
  }

  // For a width of one.
  template <typename... Indices>
  INGOT_DEVICE Value get(Indices... indices) const {
    return widen(*address(0, indices...));
  }

  template <typename... Indices>
  INGOT_DEVICE void set(Value value, Indices... indices) const {
    *address(0, indices...) = narrow<T>(value);
  }
};

template <typename T, int kWidth, bool kIsPacked, typename Address>
INGOT_DEVICE auto tensor(Address address) {
  return Tensor<T, kWidth, kIsPacked, Address>{address};
}

// `fetch(indices...)` loads the operands; kernels call it early, so that those loads overlap their
// own. `apply(value, operands, lane)` then gives one result.
template <typename FetchedOperands, typename Fetch, typename Apply>
struct Epilogue {
  using Operands = FetchedOperands;

  Fetch fetch;
  Apply apply;
};

template <typename Operands, typename Fetch, typename Apply>
INGOT_DEVICE auto epilogue(Fetch fetch, Apply apply) {
  return Epilogue<Operands, Fetch, Apply>{fetch, apply};
}

// A tensor that is written through an epilogue.
template <typename Target, typename Base>
struct Output : Base {
  static constexpr int kWidth = Target::kWidth;

  Target target;

  template <typename Values, typename... Indices>
  INGOT_DEVICE void store(const Values& values, const typename Base::Operands& operands,
                          Indices... indices) const {
    using Applied = decltype(this->apply(values[0], operands, 0));
    using Value = typename Target::Value;
    Lanes<Choose<Target::kHasQuads && kIsSame<Applied, Unrounded<Value>>, Applied, Value>, kWidth>
        results;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      results.at[lane] = this->apply(values[lane], operands, lane);
    }
    target.store(results, indices...);
  }

  // For a kernel with no room to fetch the operands early.
  template <typename Values, typename... Indices>
  INGOT_DEVICE void fetch_and_store(const Values& values, Indices... indices) const {
    store(values, this->fetch(indices...), indices...);
  }
};

template <typename Target, typename Base>
INGOT_DEVICE auto output(Target target, Base base) {
  return Output<Target, Base>{base, target};
}

// Starts a kernel by running `load_weights`: before the wait, if they are constants.
template <bool kAreConstant, typename Load>
INGOT_DEVICE auto start_with(Load load_weights) {
  release_next_kernel();
  if constexpr (!kAreConstant) wait_for_inputs();
  const auto weights = load_weights();
  if constexpr (kAreConstant) wait_for_inputs();
  return weights;
}

INGOT_DEVICE void start() {
  release_next_kernel();
  wait_for_inputs();
}

// An array that a function can return.
template <typename T, int N>
struct Array {
  T at[N];
};
