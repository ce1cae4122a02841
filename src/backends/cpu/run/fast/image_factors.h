// A convolution as a product whose rows are output pixels and whose segments are taps. Segments
// point into the image itself, or at zeros where a tap falls outside it.
#pragma once

#include <algorithm>

#include "backends/cpu/run/fast/conv_window.h"
#include "backends/cpu/run/fast/gemm.h"

namespace ingot::cpu {

// What a tap outside the image reads, so no longer segment may fall there.
alignas(64) inline constexpr float kZeros[kMaxTileDepth] = {};

// A place in an image or in a window, which steps through it in row-major order.
struct Position {
  int64_t batch = 0;
  int64_t z = 0;
  int64_t y = 0;
  int64_t x = 0;

  static Position of(int64_t index, const Position& size) {
    if (index == 0) return {};
    const int64_t line = index / size.x;
    const int64_t plane = line / size.y;
    if (size.z == 1) return {plane, 0, line % size.y, index % size.x};
    return {plane / size.z, plane % size.z, line % size.y, index % size.x};
  }

  void advance(const Position& size) {
    if (++x < size.x) return;
    x = 0;
    if (++y < size.y) return;
    y = 0;
    if (++z < size.z) return;
    z = 0;
    ++batch;
  }
};

class ImageFactors final : public Factors {
 public:
  ImageFactors(const ConvWindow& window, const FactorViews& views, const TensorView& result)
      : window_(window),
        image_(views.left),
        weight_(views.right),
        pixels_{0, result.shape[kDepthAxis], result.shape[kHeightAxis], result.shape[kWidthAxis]},
        taps_{0, window.depth.taps, window.height.taps, window.width.taps},
        depth_(image_.shape[kChannelAxis] / window.groups) {
    if (has_unbroken_lines()) {
      depth_ *= taps_.x;
      taps_.x = 1;
    }
    const int64_t room = image_.shape[kWidthAxis] - window.width.source(0, taps_.x - 1);
    inner_end_ = std::min(pixels_.x, divide_up(std::max<int64_t>(room, 0), window.width.stride));
  }

  int64_t segments() const { return taps_.z * taps_.y * taps_.x; }
  int64_t depth() const { return depth_; }

  bool reads_padding() const {
    const auto passes = [&](const WindowAxis& axis, int64_t pixels, ImageAxis index) {
      return axis.pad > 0 || axis.source(pixels - 1, axis.taps - 1) >= image_.shape[index];
    };
    return passes(window_.depth, pixels_.z, kDepthAxis) ||
           passes(window_.height, pixels_.y, kHeightAxis) ||
           passes(window_.width, pixels_.x, kWidthAxis);
  }

  EvenRows locate(int64_t group, int64_t row, int count, const Chunk& chunk, const float** rows,
                  int pitch) const override {
    const int64_t channel = group * depth_ + chunk.offset;
    const Position first_tap = Position::of(chunk.first_segment, taps_);
    Position pixel = Position::of(row, pixels_);
    const int64_t step = window_.width.stride * image_.strides[kWidthAxis];
    const int64_t first_x = pixel.x;
    bool is_inside = true;
    for (int done = 0; done < count;) {
      const int run = static_cast<int>(std::min<int64_t>(count - done, pixels_.x - pixel.x));
      Position tap = first_tap;
      for (int64_t segment = 0; segment < chunk.segments; ++segment, tap.advance(taps_)) {
        is_inside &= locate_run(channel, pixel, tap, run, rows + segment * pitch + done);
      }
      done += run;
      pixel.x += run - 1;
      pixel.advance(pixels_);
    }
    return {is_inside ? inner_end_ - first_x : 0, step};
  }

  Tile right(int64_t group) const override {
    const Tile all = {weight_.data, weight_.dtype, weight_.strides[1], weight_.strides[0]};
    return all.at(0, group * (weight_.shape[0] / window_.groups));
  }

 private:
  // Whether each line of every window is one run of memory, which can then be a single segment.
  bool has_unbroken_lines() const {
    const WindowAxis& width = window_.width;
    return window_.groups == 1 && width.dilation == 1 && image_.strides[kWidthAxis] == depth_ &&
           depth_ * width.taps <= kMaxTileDepth && width.pad <= 0 &&
           width.source(pixels_.x - 1, width.taps - 1) < image_.shape[kWidthAxis];
  }

  // Locates one tap of some pixels of a line, and says whether the first of them is in the image.
  bool locate_run(int64_t channel, const Position& pixel, const Position& tap, int count,
                  const float** rows) const {
    const int64_t z = window_.depth.source(pixel.z, tap.z);
    const int64_t y = window_.height.source(pixel.y, tap.y);
    const bool has_line =
        is_within(z, image_.shape[kDepthAxis]) && is_within(y, image_.shape[kHeightAxis]);
    const int64_t width = has_line ? image_.shape[kWidthAxis] : 0;
    const int64_t stride = window_.width.stride;
    const int64_t step = stride * image_.strides[kWidthAxis];
    const int64_t first = window_.width.source(pixel.x, tap.x);
    const auto* data = static_cast<const float*>(image_.data);  // null if the image is empty
    int64_t offset = channel + pixel.batch * image_.strides[kBatchAxis] +
                     z * image_.strides[kDepthAxis] + y * image_.strides[kHeightAxis] +
                     first * image_.strides[kWidthAxis];
    int64_t x = first;
    for (int index = 0; index < count; ++index, x += stride, offset += step) {
      rows[index] = is_within(x, width) ? data + offset : kZeros;
    }
    return is_within(first, width);
  }

  const ConvWindow& window_;
  const TensorView& image_;
  const TensorView& weight_;
  Position pixels_;
  Position taps_;
  int64_t depth_;
  int64_t inner_end_;  // the first pixel of a line whose window passes the right edge
};

}  // namespace ingot::cpu
