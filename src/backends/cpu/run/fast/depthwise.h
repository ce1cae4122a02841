#pragma once

#include <cstdint>

#include "backends/cpu/run/fast/multiply.h"
#include "backends/cpu/run/fast/window_axis.h"

namespace ingot::cpu {

inline constexpr int kMaxDepthwiseLines = 64;

// Whether groups of so many channels are narrow enough to be treated as depthwise: a whole number
// of them fills any vector, and their inputs fit one too.
constexpr bool is_narrow_group(int64_t inputs, int64_t outputs) {
  return (outputs == 1 || outputs == 2 || outputs == 4) && inputs >= 1 && inputs <= outputs;
}

// The lines of an image under a depthwise convolution's window, and their weights.
struct DepthwiseWindow {
  const float* const* lines = nullptr;  // null in the padding
  int64_t line_count = 0;
  const float* weights = nullptr;  // for each vector of outputs, one for each tap and group member
  WindowAxis along;
  int group_inputs = 1;
  int group_outputs_log2 = 0;
};

// One line of the result, for some of its channels.
struct DepthwiseLine {
  int64_t image_width = 0;
  int64_t pixel_stride = 0;  // of the image
  int64_t width = 0;
  int64_t channels = 0;
  float* out = nullptr;
  int64_t out_pitch = 0;
  Finish finish;
};

INGOT_DECLARE_PER_ISA(void convolve_depthwise(const DepthwiseWindow& window,
                                              const DepthwiseLine& line))

}  // namespace ingot::cpu
