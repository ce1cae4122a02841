#pragma once

#include "backends/cuda/run/kernel.h"

namespace ingot::cuda {

// `upper_corner` is {h, w}, and is read in im2col mode only.
Status encode_tensor_map(const TensorView& tensor, const TensorMapSettings& settings,
                         const int64_t upper_corner[2], CUtensorMap& map);

}  // namespace ingot::cuda
