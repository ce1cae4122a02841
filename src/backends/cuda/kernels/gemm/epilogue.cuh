// Takes a tensor-core kernel's sums from registers, through the epilogue, to memory.
//
// The matrix instructions leave a thread two columns out of every eight. Both kernels load the
// weights with each 32 columns shuffled (see `column_at`), which turns that into eight adjacent
// columns out of every 32: an octet, which moves in one access with no trip through shared memory.
#pragma once

#include "common.cuh"

// Held as words and taken apart only when used, so that nothing waits for a load before then.
template <typename T>
struct Octet {
  Vector<unsigned, 2 * sizeof(T)> words;

  __device__ ValueOf<T> operator[](int i) const {
    if constexpr (sizeof(T) == 8) {
      T value;
      memcpy(&value, &words.at[2 * i], sizeof value);
      return value;
    } else {
      constexpr int kPerWord = 4 / sizeof(T);
      const unsigned shifted = words.at[i / kPerWord] >> i % kPerWord * 8 * sizeof(T);
      T value;
      memcpy(&value, &shifted, sizeof value);
      return widen(value);
    }
  }
};

// Which column's weights belong at row `place` of a tile in shared memory.
__device__ __forceinline__ int column_at(int place) {
  return (place & ~30) | (place & 6) << 2 | (place & 24) >> 2;
}

// `count` is how many of the eight exist, and may be negative or more than eight.
template <bool kAsOne, typename T>
__device__ __forceinline__ Octet<T> load_octet(const T* first, int64 stride, int count) {
  Octet<T> octet = {};
  if constexpr (kAsOne) {
    if (count > 0) octet = *reinterpret_cast<const Octet<T>*>(first);
  } else {
    T values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = i < count ? first[i * stride] : T{};
    memcpy(&octet, values, sizeof values);
  }
  return octet;
}

template <typename T>
__device__ __forceinline__ Octet<T> narrow_octet(const ValueOf<T> (&values)[8]) {
  T narrowed[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) narrowed[i] = narrow<T>(values[i]);
  Octet<T> octet;
  memcpy(&octet, narrowed, sizeof narrowed);
  return octet;
}

template <>
__device__ __forceinline__ Octet<Half> narrow_octet<Half>(const float (&values)[8]) {
  Octet<Half> octet;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;"
        : "=r"(octet.words.at[i])
        : "f"(values[2 * i + 1]), "f"(values[2 * i]));
  }
  return octet;
}

template <bool kAsOne, typename T>
__device__ __forceinline__ void store_octet(T* first, int64 stride, int count,
                                            const ValueOf<T> (&values)[8]) {
  if constexpr (kAsOne) {
    const Octet<T> octet = narrow_octet<T>(values);
    if (count > 0) *reinterpret_cast<Octet<T>*>(first) = octet;
  } else {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i < count) first[i * stride] = narrow<T>(values[i]);
    }
  }
}

// The generated part of an epilogue. Its inputs are split by what they vary with, so that each is
// loaded once and early.
template <typename LoadRow, typename LoadColumns, typename LoadElements, typename Finish>
struct Epilogue {
  int columns;
  LoadRow load_row;            // (row)
  LoadColumns load_columns;    // (column, count); constants only
  LoadElements load_elements;  // (row, column, count)
  Finish finish;               // (row, column, count, sums, and the results of the three above)
};

template <typename... Parts>
__device__ __forceinline__ Epilogue<Parts...> make_epilogue(int columns, Parts... parts) {
  return {columns, parts...};
}

// One thread's share of a tile: two rows in each of kBlocks blocks, by kOctets octets. Inputs are
// loaded kAhead octets before their use, the first of them before the products begin.
template <int kBlocks, int kOctets, int kAhead, typename Epilogue>
class TileWriter {
 public:
  static constexpr int kRows = 2 * kBlocks;

  // Reads nothing but constants. `row_of(r)` is the result's row for the thread's r-th, or -1 to
  // write none.
  template <typename RowOf>
  __device__ TileWriter(const Epilogue& epilogue, int first_column, RowOf row_of)
      : epilogue_(epilogue), column_(first_column + threadIdx.x % 4 * 8) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) rows_[r] = row_of(r);
#pragma unroll
    for (int octet = 0; octet < kAhead; ++octet) load_columns(octet);
  }

  __device__ void prefetch() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) row_inputs_[r] = epilogue_.load_row(max(rows_[r], 0));
#pragma unroll
    for (int octet = 0; octet < kAhead; ++octet) load_elements(octet);
  }

  __device__ void write(const float (&sums)[kBlocks][16 * kOctets]) {
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float values[8];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          values[i] = sums[r / 2][16 * octet + i / 2 * 4 + r % 2 * 2 + i % 2];
        epilogue_.finish(rows_[r], column(octet), count(r, octet), values, row_inputs_[r],
                         column_inputs_[octet % kAhead], element_inputs_[octet % kAhead][r]);
      }
      if (octet + kAhead < kOctets) {
        load_columns(octet + kAhead);
        load_elements(octet + kAhead);
      }
    }
  }

 private:
  __device__ int column(int octet) const {
    return column_ + 32 * octet;
  }
  __device__ int count(int octet) const {
    return epilogue_.columns - column(octet);
  }
  __device__ int count(int r, int octet) const {
    return rows_[r] < 0 ? 0 : count(octet);
  }

  __device__ void load_columns(int octet) {
    column_inputs_[octet % kAhead] = epilogue_.load_columns(column(octet), count(octet));
  }

  __device__ void load_elements(int octet) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      element_inputs_[octet % kAhead][r] =
          epilogue_.load_elements(rows_[r], column(octet), count(r, octet));
    }
  }

  const Epilogue& epilogue_;
  int column_;
  int rows_[kRows];
  decltype(epilogue_.load_row(0)) row_inputs_[kRows];
  decltype(epilogue_.load_columns(0, 0)) column_inputs_[kAhead];
  decltype(epilogue_.load_elements(0, 0, 0)) element_inputs_[kAhead][kRows];
};
