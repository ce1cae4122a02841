#pragma once

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/row_functions.h"

namespace ingot::cpu {

// The dot product of each row with `vector`.
template <typename T>
void dot_each_row(Isa isa, Rows<T> x, int64_t rows, int64_t columns, const T* vector, T* results) {
  if constexpr (std::is_same_v<T, float>) {
    INGOT_FOR_ISA(isa, dot_rows)({x.data, x.pitch, rows, columns}, vector, results);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      T sum = 0;
      for (int64_t k = 0; k < columns; ++k) sum = add(sum, multiply(x[row][k], vector[k]));
      results[row] = sum;
    }
  }
}

}  // namespace ingot::cpu
