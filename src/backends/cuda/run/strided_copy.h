#pragma once

#include "backends/cuda/run/kernel.h"

namespace ingot::cuda {

// `function` is the kernel of kernels/strided_copy.cuh. The tensors have one shape and dtype.
Status strided_copy(CUfunction function, const TensorView& from, const TensorView& to,
                    CUstream stream);

}  // namespace ingot::cuda
