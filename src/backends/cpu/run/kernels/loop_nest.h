// Nested loops that step through several tensors at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "backends/cpu/run/tile.h"
#include "base/scalar.h"
#include "base/tensor_view.h"

namespace ingot::cpu {

inline constexpr int kMostOperands = std::max(kMaxScalarInputs, kMaxRank) + 2;

// About as many elements as repay handing a task to another thread.
inline constexpr int64_t kTaskElements = 16 << 10;

struct Loop {
  int64_t size;
  int64_t strides[kMostOperands];  // by operand
};

class LoopNest {
 public:
  explicit LoopNest(int operand_count) : operand_count_(operand_count) {}
  // Over the axes of operand 0 whose bits are set in `axes`. The others have those axes too.
  LoopNest(const TensorView* const* operands, int operand_count, uint32_t axes);

  // Adds an inner loop, unless its size is one.
  void add(const Loop& loop);
  // Orders the loops so that operand 0 is met in the order of its memory.
  void sort();
  // Joins neighbours that act as one for every operand.
  void merge();

  int depth() const { return depth_; }
  const Loop& operator[](int level) const { return loops_[level]; }
  // Removes a loop. With none left, it gives one of size one.
  Loop take(int level);
  Loop take_inner() { return take(depth_ - 1); }

  int64_t count() const;
  // Each operand's offset, in elements, at an iteration.
  void locate(int64_t iteration, int64_t* offsets) const;

 private:
  int operand_count_;
  int depth_ = 0;
  Loop loops_[kMaxRank];
};

constexpr uint32_t first_axes(int count) {
  return (1U << count) - 1;
}

constexpr int64_t divide_up(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

// How many items make a task, if each has this many elements.
constexpr int64_t items_per_task(int64_t elements) {
  return std::max<int64_t>(kTaskElements / std::max<int64_t>(elements, 1), 1);
}

inline Tile tile_of(const TensorView& tensor, int64_t offset, int64_t row_stride,
                    int64_t column_stride) {
  return {static_cast<std::byte*>(tensor.data) + offset * size_of(tensor.dtype), tensor.dtype,
          row_stride, column_stride};
}

// Whether ranks agree, and sizes too on every axis whose bit is not set in `except`.
bool same_shape(const TensorView& a, const TensorView& b, uint32_t except = 0);
bool has_shape(const TensorView& tensor, std::initializer_list<int64_t> shape);

}  // namespace ingot::cpu
