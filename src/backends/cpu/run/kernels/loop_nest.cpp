#include "backends/cpu/run/kernels/loop_nest.h"

#include <cstdlib>
#include <utility>

namespace ingot::cpu {

LoopNest::LoopNest(const TensorView* const* operands, int operand_count, uint32_t axes)
    : operand_count_(operand_count) {
  for (int axis = 0; axis < operands[0]->rank; ++axis) {
    if ((axes >> axis & 1) == 0) continue;
    Loop loop{operands[0]->shape[axis]};
    for (int k = 0; k < operand_count; ++k) loop.strides[k] = operands[k]->strides[axis];
    add(loop);
  }
}

void LoopNest::add(const Loop& loop) {
  if (loop.size != 1) loops_[depth_++] = loop;
}

void LoopNest::sort() {
  const auto stride = [&](int level) { return std::abs(loops_[level].strides[0]); };
  for (int next = 1; next < depth_; ++next) {
    for (int level = next; level > 0 && stride(level - 1) < stride(level); --level) {
      std::swap(loops_[level - 1], loops_[level]);
    }
  }
}

void LoopNest::merge() {
  for (int level = depth_ - 1; level > 0; --level) {
    Loop& inner = loops_[level];
    const Loop& outer = loops_[level - 1];
    bool act_as_one = true;
    for (int k = 0; k < operand_count_; ++k) {
      act_as_one &= outer.strides[k] == inner.strides[k] * inner.size;
    }
    if (!act_as_one) continue;
    inner.size *= outer.size;
    take(level - 1);
  }
}

Loop LoopNest::take(int level) {
  if (level < 0) return {1};
  const Loop loop = loops_[level];
  std::copy(loops_ + level + 1, loops_ + depth_, loops_ + level);
  --depth_;
  return loop;
}

int64_t LoopNest::count() const {
  int64_t count = 1;
  for (int level = 0; level < depth_; ++level) count *= loops_[level].size;
  return count;
}

void LoopNest::locate(int64_t iteration, int64_t* offsets) const {
  std::fill_n(offsets, operand_count_, 0);
  for (int level = depth_ - 1; level >= 0 && iteration != 0; --level) {
    const Loop& loop = loops_[level];
    const int64_t index = iteration % loop.size;
    iteration /= loop.size;
    for (int k = 0; k < operand_count_; ++k) offsets[k] += index * loop.strides[k];
  }
}

bool same_shape(const TensorView& a, const TensorView& b, uint32_t except) {
  if (a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis] && (except >> axis & 1) == 0) return false;
  }
  return true;
}

bool has_shape(const TensorView& tensor, std::initializer_list<int64_t> shape) {
  return std::equal(shape.begin(), shape.end(), tensor.shape, tensor.shape + tensor.rank);
}

}  // namespace ingot::cpu
