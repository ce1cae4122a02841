// Copies between any two layouts. Every engine holds this kernel, for the tensors of callers and
// host calls; run/strided_copy.cpp launches it.
#pragma once

#include "common.cuh"
#include "host_jobs.cuh"

using ingot::cuda::StridedCopy;

template <typename Element, typename Index>
__device__ void copy_elements(const StridedCopy& copy) {
  const int64 step = static_cast<int64>(gridDim.x) * blockDim.x;
#pragma unroll 1
  for (int64 i = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x; i < copy.count;
       i += step) {
    int64 from = 0;
    int64 to = 0;
    Index rest = static_cast<Index>(i);
#pragma unroll 1
    for (int axis = 0; axis < copy.rank; ++axis) {
      const Index size = static_cast<Index>(copy.shape[axis]);
      const int64 position = rest % size;
      rest /= size;
      from += position * copy.from_strides[axis];
      to += position * copy.to_strides[axis];
    }
    static_cast<Element*>(copy.to)[to] = static_cast<const Element*>(copy.from)[from];
  }
}

template <typename Element>
__device__ void copy_as(const StridedCopy& copy) {
  if (copy.count <= 0xffffffffLL) {
    copy_elements<Element, unsigned>(copy);  // 64-bit division is many times slower
  } else {
    copy_elements<Element, unsigned long long>(copy);
  }
}

extern "C" __global__ void ingot_kernel(const __grid_constant__ StridedCopy copy) {
  switch (copy.element_bytes) {
    case 1: return copy_as<unsigned char>(copy);
    case 2: return copy_as<unsigned short>(copy);
    case 4: return copy_as<unsigned>(copy);
    default: return copy_as<unsigned long long>(copy);
  }
}
