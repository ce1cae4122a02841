#pragma once

#include <cstdint>

#include "ingot/types.h"

namespace ingot {

enum class DType : uint8_t {
  kBool = INGOT_BOOL,
  kUInt8 = INGOT_UINT8,
  kInt8 = INGOT_INT8,
  kInt16 = INGOT_INT16,
  kInt32 = INGOT_INT32,
  kInt64 = INGOT_INT64,
  kFloat16 = INGOT_FLOAT16,
  kBFloat16 = INGOT_BFLOAT16,
  kFloat32 = INGOT_FLOAT32,
  kFloat64 = INGOT_FLOAT64,
};

inline constexpr int kDTypeCount = 10;
inline constexpr int kMaxRank = INGOT_MAX_RANK;

constexpr int size_of(DType dtype) {
  constexpr int8_t kBytes[kDTypeCount] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kBytes[static_cast<int>(dtype)];
}

inline const char* name_of(DType dtype) {
  static constexpr const char* kNames[kDTypeCount] = {"bool",    "uint8",  "int8",    "int16",
                                                      "int32",   "int64",  "float16", "bfloat16",
                                                      "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

constexpr bool is_float(DType dtype) {
  return dtype >= DType::kFloat16;
}

constexpr bool is_half(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

constexpr bool is_integer(DType dtype) {
  return dtype != DType::kBool && !is_float(dtype);
}

// The type that arithmetic on `dtype` is carried out in.
constexpr DType compute_type(DType dtype) {
  return is_half(dtype) ? DType::kFloat32 : dtype;
}

}  // namespace ingot
