// The instructions of a scalar program, each as a function on a block of values.
//
// Bool is held as a float that is 0 or 1, so that masks stay in vectors. See elements.h for the
// rest.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/scalar.h"

namespace ingot::cpu {

inline constexpr int kWidestVector = 16;  // floats

constexpr DType held_as(DType dtype) {
  if (is_integer(dtype)) return DType::kInt64;
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

// Element [row, column] is at row * pitch + column * step. The step is one, or else zero, and then
// floats come repeated kWidestVector times.
struct TileValues {
  void* data;
  int64_t pitch;
  int64_t step;
};

struct TileCall {
  TileValues result;  // its step is one
  TileValues operands[3];
  int64_t rows;
  int64_t columns;
  ScalarFn fn;
  DType dtype;  // of the result
};

// Gives bits for the error word.
using TileFunction = uint32_t (*)(const TileCall& call);

// For operands held as floats. Null if there is no vector form. `cast` is to a half type or bool.
INGOT_DECLARE_PER_ISA(TileFunction find_vector_function(ScalarFn fn, DType result))

// For any instruction but a source, one element at a time. `operand` is the last one's dtype.
TileFunction find_scalar_function(ScalarFn fn, DType operand);

}  // namespace ingot::cpu
