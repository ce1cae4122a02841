// Where a convolution's or a pool's window falls on an image [N, C, spatial...].
#pragma once

#include <cstdint>
#include <span>

#include "runtime/plan_view.h"

namespace ingot::cpu {

// Images with two spatial axes are given a first one of size one.
inline constexpr int kSpatialAxes = 3;

struct Image {
  int64_t sizes[kSpatialAxes];
  int64_t strides[kSpatialAxes];

  explicit Image(const TensorView& tensor);
  int64_t pixel_count() const { return sizes[0] * sizes[1] * sizes[2]; }
};

// The taps along one axis that lie inside the image.
struct TapRange {
  int64_t first;  // within the window
  int64_t count;
  int64_t position;  // of the first, in the image
};

struct Window {
  int rank = 0;  // of the images
  int64_t sizes[kSpatialAxes] = {};
  int64_t strides[kSpatialAxes] = {};
  int64_t dilations[kSpatialAxes] = {};
  int64_t pad_before[kSpatialAxes] = {};

  // Gives false if the attributes make no window of these sizes.
  bool read(const AttributesView& attributes, std::span<const int64_t> window_sizes);
  TapRange taps(int axis, int64_t output_position, const Image& input) const;
};

}  // namespace ingot::cpu
