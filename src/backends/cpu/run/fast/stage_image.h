#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ingot::cpu {

// Turns three planes, `plane_stride` apart, into `count` pixels of three channels.
INGOT_DECLARE_PER_ISA(void interleave_three(const float* planes, int64_t plane_stride,
                                            int64_t count, float* pixels))
// The same for a half type, whose pixels get a fourth channel of zero.
INGOT_DECLARE_PER_ISA(void interleave_and_pad(const uint16_t* planes, int64_t plane_stride,
                                              int64_t count, uint16_t* pixels))

}  // namespace ingot::cpu
