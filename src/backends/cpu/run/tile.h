// Two-dimensional pieces of tensors, the unit that vector code works on.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/dtype.h"

namespace ingot::cpu {

// Strides are in elements, and zero where the tile is broadcast.
struct Tile {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  // The tile that starts at this element.
  Tile at(int64_t row, int64_t column) const {
    const int64_t offset = (row * row_stride + column * column_stride) * size_of(dtype);
    return {static_cast<std::byte*>(data) + offset, dtype, row_stride, column_stride};
  }
};

// Copies between any strides, transposing in registers where that helps. The dtypes are the same,
// or one is float32 and the other a half type.
using CopyTile = void (*)(const Tile& from, const Tile& to, int64_t rows, int64_t columns);
INGOT_DECLARE_PER_ISA(void copy_tile(const Tile& from, const Tile& to, int64_t rows,
                                     int64_t columns))

}  // namespace ingot::cpu
