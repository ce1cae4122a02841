// Moves elements between tensors and the three types that kernels compute in: float for float32 and
// the half types, double for float64, and int64_t for integers and bool.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "backends/cpu/run/tile.h"
#include "base/op_kinds.h"

namespace ingot::cpu {

template <typename T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>    ? DType::kFloat32
                                  : std::is_same_v<T, double> ? DType::kFloat64
                                                              : DType::kInt64;

// Calls `body` with a zero of the type that `dtype` is computed in.
template <typename Body>
auto with_compute_type(DType dtype, const Body& body) {
  if (!is_float(dtype)) return body(int64_t{});
  return dtype == DType::kFloat64 ? body(double{}) : body(float{});
}

// The same, for kernels that lose nothing worth having by computing every float as a double.
template <typename Body>
auto with_wide_type(DType dtype, const Body& body) {
  return is_float(dtype) ? body(double{}) : body(int64_t{});
}

// Rows whose elements are contiguous.
template <typename T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;

  T* operator[](int64_t row) const { return data + row * pitch; }
  Tile tile() const { return {data, kDTypeOf<T>, pitch, 1}; }
};

// These convert as `cast` does.
template <typename T>
void load_tile(Isa isa, const Tile& from, Rows<T> to, int64_t rows, int64_t columns);
template <typename T>
void store_tile(Isa isa, Rows<T> from, const Tile& to, int64_t rows, int64_t columns);

template <typename T>
bool is_rows_of(const Tile& tile, int64_t columns) {
  return tile.dtype == kDTypeOf<T> && (tile.column_stride == 1 || columns == 1);
}

// The tile itself if it is such rows already, and otherwise a copy in `buffer`.
template <typename T>
Rows<T> read_rows(Isa isa, const Tile& tile, int64_t rows, int64_t columns, T* buffer) {
  if (is_rows_of<T>(tile, columns)) return {static_cast<T*>(tile.data), tile.row_stride};
  load_tile<T>(isa, tile, {buffer, columns}, rows, columns);
  return {buffer, columns};
}

// Integers wrap round.
template <typename T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

template <typename T>
T multiply(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  } else {
    return a * b;
  }
}

template <typename T>
bool is_nan(T value) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return __builtin_isnan(value);
  }
}

// A mean is combined as a sum.
template <typename T>
T combine(Reduction reduction, T total, T value) {
  switch (reduction) {
    case Reduction::kNone: return value;
    case Reduction::kProduct: return multiply(total, value);
    case Reduction::kMax: return total > value || is_nan(total) ? total : value;
    case Reduction::kMin: return total < value || is_nan(total) ? total : value;
    default: return add(total, value);
  }
}

// The least or the greatest value of an integer dtype or bool.
int64_t integer_limit(DType dtype, bool greatest);

// What reducing no elements of `dtype` gives.
template <typename T>
T identity_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::kProduct) return 1;
  if (reduction != Reduction::kMax && reduction != Reduction::kMin) return 0;
  if constexpr (std::is_integral_v<T>) {
    return integer_limit(dtype, reduction == Reduction::kMin);
  } else {
    return (reduction == Reduction::kMin ? 1 : -1) * std::numeric_limits<T>::infinity();
  }
}

template <typename T>
T mean_of(T sum, int64_t count) {
  return std::is_integral_v<T> && count == 0 ? 0 : sum / static_cast<T>(count);
}

// Truncates. What does not fit gives the least value, as it does in PyTorch on x86.
inline int64_t to_integer(double value, DType dtype) {
  const bool fits_int32 = value > -0x1p31 && value < 0x1p31;
  if (dtype == DType::kInt32 && !fits_int32) return INT32_MIN;
  return value > -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

}  // namespace ingot::cpu
