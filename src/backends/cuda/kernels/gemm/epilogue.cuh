// Takes a tensor-core kernel's sums from registers, through the epilogue, to memory.
//
// The matrix instructions leave a thread two columns out of every eight. Both kernels load the
// weights with their columns shuffled (see `column_at`), which turns that into N adjacent columns
// out of every 4 N: a strip, which moves in one access with no trip through shared memory. N is 8,
// or 16 for 8-bit results.
#pragma once

#include "scalar.cuh"

// Held as words and taken apart only when used, so that nothing waits for a load before then.
template <typename T, int N>
struct Strip {
  Vector<unsigned, N * sizeof(T) / 4> words;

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

  // For 8-bit codes. The conversion instruction is slow, so the byte becomes the mantissa of 2^23.
  __device__ float as_float(int i) const {
    constexpr bool kIsSigned = kIsSame<T, signed char>;
    const unsigned word = words.at[i / 4] ^ (kIsSigned ? 0x80808080 : 0);
    return __uint_as_float(__byte_perm(word, 0x4b000000, 0x7440 + i % 4)) -
           (0x1p23F + (kIsSigned ? 128 : 0));
  }
};

// Which column's weights belong at row `place` of a tile in shared memory.
template <int N>
__device__ __forceinline__ int column_at(unsigned place) {
  return (place & ~(4 * N - 2)) | place % 8 / 2 * N | place % (4 * N) / 8 * 2;
}

// `count` is how many of the N exist, and may be negative or more than N.
template <int N, bool kAsOne, typename T>
__device__ __forceinline__ Strip<T, N> load_strip(const T* first, int64 stride, int count) {
  Strip<T, N> strip = {};
  if constexpr (kAsOne) {
    if (count > 0) strip = *reinterpret_cast<const Strip<T, N>*>(first);
  } else {
    T values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = i < count ? first[i * stride] : T{};
    memcpy(&strip, values, sizeof values);
  }
  return strip;
}

template <typename T, typename Value, int N>
__device__ __forceinline__ Strip<T, N> narrow_strip(const Value (&values)[N]) {
  Strip<T, N> strip;
  if constexpr (kIsSame<T, Half>) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;"
          : "=r"(strip.words.at[i])
          : "f"(values[2 * i + 1]), "f"(values[2 * i]));
    }
  } else if constexpr (kIsSame<Value, Unrounded<T>>) {
#pragma unroll
    for (int i = 0; i < N / 4; ++i) strip.words.at[i] = pack_codes(&values[4 * i]);
  } else {
    T narrowed[N];
#pragma unroll
    for (int i = 0; i < N; ++i) narrowed[i] = narrow<T>(values[i]);
    memcpy(&strip, narrowed, sizeof narrowed);
  }
  return strip;
}

template <int N, bool kAsOne, typename T, typename Value>
__device__ __forceinline__ void store_strip(T* first, int64 stride, int count,
                                            const Value (&values)[N]) {
  if constexpr (kAsOne) {
    const Strip<T, N> strip = narrow_strip<T>(values);
    if (count > 0) *reinterpret_cast<Strip<T, N>*>(first) = strip;
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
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

// One thread's share of a tile: two rows in each of Config::kBlocks blocks, by strips of kStrip.
// Inputs are loaded some strips ahead of their use, the first of them before the products begin.
template <typename Config, typename Epilogue>
class TileWriter {
  static constexpr int kRows = 2 * Config::kBlocks;
  static constexpr int kStrip = Config::kStrip;
  static constexpr int kStrips = Config::kColumns / (4 * kStrip);
  static constexpr int kColumnsAhead = Config::kColumnsAhead;
  static constexpr int kElementsAhead = Config::kElementsAhead;

 public:
  // Reads nothing but constants. `row_of(r)` is the result's row for the thread's r-th, or -1 to
  // write none.
  template <typename RowOf>
  __device__ TileWriter(const Epilogue& epilogue, int first_column, RowOf row_of)
      : epilogue_(epilogue), column_(first_column + threadIdx.x % 4 * kStrip) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) rows_[r] = row_of(r);
#pragma unroll
    for (int strip = 0; strip < kColumnsAhead; ++strip) load_columns(strip);
  }

  __device__ void prefetch() {
#pragma unroll
    for (int r = 0; r < kRows; ++r) row_inputs_[r] = epilogue_.load_row(max(rows_[r], 0));
#pragma unroll
    for (int strip = 0; strip < kElementsAhead; ++strip) load_elements(strip);
  }

  template <typename Sum>
  __device__ void write(const Sum (&sums)[Config::kBlocks][Config::kColumns / 2]) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Sum values[kStrip];
#pragma unroll
        for (int i = 0; i < kStrip; ++i)
          values[i] = sums[r / 2][2 * kStrip * strip + i / 2 * 4 + r % 2 * 2 + i % 2];
        epilogue_.finish(rows_[r], column(strip), count(r, strip), values, row_inputs_[r],
                         column_inputs_[strip % kColumnsAhead],
                         element_inputs_[strip % kElementsAhead][r]);
      }
      if (strip + kColumnsAhead < kStrips) load_columns(strip + kColumnsAhead);
      if (strip + kElementsAhead < kStrips) load_elements(strip + kElementsAhead);
    }
  }

 private:
  __device__ int column(int strip) const {
    return column_ + 4 * kStrip * strip;
  }
  __device__ int count(int strip) const {
    return epilogue_.columns - column(strip);
  }
  __device__ int count(int r, int strip) const {
    return rows_[r] < 0 ? 0 : count(strip);
  }

  // Past the end, loading the first column is quicker than making zeros.
  __device__ void load_columns(int strip) {
    column_inputs_[strip % kColumnsAhead] =
        epilogue_.load_columns(count(strip) > 0 ? column(strip) : 0, max(count(strip), 1));
  }

  __device__ void load_elements(int strip) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      element_inputs_[strip % kElementsAhead][r] =
          epilogue_.load_elements(rows_[r], column(strip), count(r, strip));
    }
  }

  const Epilogue& epilogue_;
  int column_;
  int rows_[kRows];
  decltype(epilogue_.load_row(0)) row_inputs_[kRows];
  decltype(epilogue_.load_columns(0, 0)) column_inputs_[kColumnsAhead];
  decltype(epilogue_.load_elements(0, 0, 0)) element_inputs_[kElementsAhead][kRows];
};
