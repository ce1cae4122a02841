// What the convolution kernels have in common.
//
// Their operands are (x [N, D, H, W, C], weight [O, taps * C / groups], epilogue...) and
// their result is [N, D, H, W, O]. For two spatial axes D is one.
#pragma once

#include <cstdint>

#include "backends/cpu/run/fast/window_axis.h"
#include "backends/cpu/run/kernel.h"

namespace ingot::cpu {

inline constexpr int kWindowAxes = 3;
inline constexpr int kImageRank = kWindowAxes + 2;
// Axes of an image. Less one, they index a window's.
enum ImageAxis : uint8_t { kBatchAxis, kDepthAxis, kHeightAxis, kWidthAxis, kChannelAxis };

struct ConvWindow {
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;
  int64_t groups = 1;

  Status read(const AttributesView& attributes);
  int64_t taps() const { return depth.taps * height.taps * width.taps; }
  // Checks the shapes of a step's own operands.
  bool suits(const Operands& operands) const;
};

}  // namespace ingot::cpu
