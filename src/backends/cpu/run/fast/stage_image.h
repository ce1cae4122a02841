#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ingot::cpu {

// Turns three planes, `plane_stride` apart, into `count` pixels of three channels.
INGOT_DECLARE_PER_ISA(void interleave_three(const float* planes, int64_t plane_stride,
                                            int64_t count, float* pixels))

}  // namespace ingot::cpu
