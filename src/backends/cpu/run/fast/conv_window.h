// What the convolution kernels have in common.
//
// Their operands are (x [N, D, H, W, C], weight [O, taps * C / groups], epilogue...) and
// their result is [N, D, H, W, O]. For two spatial axes D is one.
#pragma once

#include <cstdint>

#include "backends/cpu/run/kernel.h"

namespace ingot::cpu {

inline constexpr int kWindowAxes = 3;
inline constexpr int kImageRank = kWindowAxes + 2;
// Axes of an image. Less one, they index a window's.
enum ImageAxis : uint8_t { kBatchAxis, kDepthAxis, kHeightAxis, kWidthAxis, kChannelAxis };

struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // before

  int64_t source(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - pad;
  }
};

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

constexpr bool is_within(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

}  // namespace ingot::cpu
