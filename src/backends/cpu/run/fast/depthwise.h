#pragma once

#include <cstdint>

#include "backends/cpu/run/fast/multiply.h"

namespace ingot::cpu {

// One line of a depthwise convolution's result, for some of its channels.
struct DepthwiseLine {
  // The lines of the image under the window, leaving out those in the padding.
  const float* image = nullptr;
  int64_t lines = 0;
  int64_t line_stride = 0;
  int64_t image_width = 0;
  int64_t pixel_stride = 0;

  // For each vector of channels, a vector for each tap, starting at the first of those lines.
  const float* weights = nullptr;
  int64_t weight_stride = 0;  // from one vector of channels to the next

  // Along the line.
  int64_t taps = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t pad = 0;

  int64_t width = 0;
  int64_t channels = 0;
  float* out = nullptr;
  int64_t out_pitch = 0;
  Finish finish;
};

INGOT_DECLARE_PER_ISA(void convolve_depthwise(const DepthwiseLine& line))

}  // namespace ingot::cpu
