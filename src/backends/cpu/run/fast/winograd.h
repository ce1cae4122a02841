// The transforms of Winograd's F(m x m, 3 x 3), which computes a square of m * m outputs from the
// square of inputs under them with a single multiplication for each input, called a point.
#pragma once

#include <cstdint>

#include "backends/cpu/run/fast/multiply.h"

namespace ingot::cpu {

// Points are `pitch` floats apart, and have room up to the next multiple of a vector.
struct Points {
  float* data = nullptr;
  int64_t pitch = 0;
};

// Where a square of outputs goes.
struct OutputSquare {
  float* out = nullptr;
  int64_t pitch = 0;        // between pixels
  int64_t image_width = 0;  // in pixels
  int64_t height = 0;       // these two fall short of m at the image's edge
  int64_t width = 0;
  Finish finish;
};

struct WinogradTransforms {
  // Along one axis. If there are fewer weights than points, the last serves all the rest.
  int output_side = 0;
  int point_side = 0;
  int weight_side = 0;

  // From nine taps, each `count` floats, which is a multiple of a vector.
  void (*weights)(const float* taps, int64_t count, const Points& points) = nullptr;
  // From an address for each pixel of the square.
  void (*input)(const float* const* pixels, int64_t channels, const Points& points) = nullptr;
  // Gives the number of channels written: it stops short of the first that is not finite.
  int64_t (*output)(const Points& points, int64_t channels, const OutputSquare& square) = nullptr;
};

INGOT_DECLARE_PER_ISA(extern const WinogradTransforms kWinograd2)
INGOT_DECLARE_PER_ISA(extern const WinogradTransforms kWinograd4)
INGOT_DECLARE_PER_ISA(extern const WinogradTransforms kWinograd4Stride2)

}  // namespace ingot::cpu
