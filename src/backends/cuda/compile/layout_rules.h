#pragma once

#include "compiler/backend.h"

namespace ingot::cuda {

// The order of an [N, C, spatial...] tensor whose channels are innermost.
Ints channels_last(int rank);

// The plain kernels take any strides. These rules give the fast ones what they need.
LayoutRules layout_rules_of(const Node& node);

}  // namespace ingot::cuda
