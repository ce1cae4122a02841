#include "backends/cpu/run/kernels/window.h"

#include <algorithm>

#include "backends/cpu/run/kernels/loop_nest.h"

namespace ingot::cpu {
namespace {

bool read_axes(std::span<const int64_t> given, size_t count, int64_t least, int64_t* values) {
  if (given.size() != count) return false;
  std::fill_n(values, kSpatialAxes, std::max<int64_t>(least, 0));
  std::copy(given.begin(), given.end(), values + kSpatialAxes - count);
  return std::all_of(given.begin(), given.end(),
                     [&](int64_t value) { return value >= least && value <= INT32_MAX; });
}

}  // namespace

Image::Image(const TensorView& tensor) {
  for (int axis = 0; axis < kSpatialAxes; ++axis) {
    const int own_axis = tensor.rank - kSpatialAxes + axis;
    sizes[axis] = own_axis >= 2 ? tensor.shape[own_axis] : 1;
    strides[axis] = own_axis >= 2 ? tensor.strides[own_axis] : 0;
  }
}

bool Window::read(const AttributesView& attributes, std::span<const int64_t> window_sizes) {
  const size_t count = window_sizes.size();
  rank = static_cast<int>(count) + 2;
  return count >= 1 && count <= kSpatialAxes && read_axes(window_sizes, count, 1, sizes) &&
         read_axes(attributes.integers("strides"), count, 1, strides) &&
         read_axes(attributes.integers("dilations"), count, 1, dilations) &&
         read_axes(attributes.integers("pad_before"), count, INT32_MIN, pad_before);
}

TapRange Window::taps(int axis, int64_t output_position, const Image& input) const {
  const int64_t start = output_position * strides[axis] - pad_before[axis];
  const int64_t dilation = dilations[axis];
  const int64_t room = input.sizes[axis] - start;
  const int64_t first = start < 0 ? divide_up(-start, dilation) : 0;
  const int64_t end = (sizes[axis] - 1) * dilation < room ? sizes[axis] : divide_up(room, dilation);
  if (end <= first) return {0, 0, 0};
  return {first, end - first, start + first * dilation};
}

}  // namespace ingot::cpu
