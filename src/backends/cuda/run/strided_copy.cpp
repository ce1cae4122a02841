#include "backends/cuda/run/strided_copy.h"

#include <algorithm>

#include "backends/cuda/kernels/host_jobs.cuh"

namespace ingot::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr int64_t kMaxBlocks = 1 << 16;

static_assert(kMaxRank == StridedCopy::kMaxAxes);

// Orders the axes so that writes coalesce, and merges those that act as one.
StridedCopy describe(const TensorView& from, const TensorView& to) {
  int axes[kMaxRank];
  int count = 0;
  for (int axis = 0; axis < to.rank; ++axis) {
    if (to.shape[axis] == 1) continue;
    int place = count++;
    for (; place > 0 && to.strides[axes[place - 1]] > to.strides[axis]; --place) {
      axes[place] = axes[place - 1];
    }
    axes[place] = axis;
  }

  StridedCopy copy = {from.data, to.data, to.element_count(), 0, size_of(to.dtype), {}, {}, {}};
  for (const int axis : std::span(axes, count)) {
    const int inner = copy.rank - 1;
    if (inner >= 0 && from.strides[axis] == copy.shape[inner] * copy.from_strides[inner] &&
        to.strides[axis] == copy.shape[inner] * copy.to_strides[inner]) {
      copy.shape[inner] *= to.shape[axis];
      continue;
    }
    copy.shape[copy.rank] = to.shape[axis];
    copy.from_strides[copy.rank] = from.strides[axis];
    copy.to_strides[copy.rank] = to.strides[axis];
    ++copy.rank;
  }
  return copy;
}

}  // namespace

Status strided_copy(CUfunction function, const TensorView& from, const TensorView& to,
                    CUstream stream) {
  StridedCopy copy = describe(from, to);
  if (copy.count == 0) return {};
  if (copy.rank == 0 || (copy.rank == 1 && copy.from_strides[0] == 1 && copy.to_strides[0] == 1)) {
    return check(driver().copy_on_device(to_address(to.data), to_address(from.data),
                                         copy.count * copy.element_bytes, stream),
                 "copy a tensor");
  }
  const auto blocks =
      static_cast<unsigned>(std::min<int64_t>((copy.count - 1) / kThreads + 1, kMaxBlocks));
  const CUlaunchConfig config = {blocks, 1, 1, kThreads, 1, 1, 0, stream, nullptr, 0};
  void* arguments[] = {&copy};
  return check(driver().launch_kernel(&config, function, arguments, nullptr),
               "copy a strided tensor");
}

}  // namespace ingot::cuda
