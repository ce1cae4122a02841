#pragma once

#include "backends/cpu/run/fast/conv_window.h"
#include "backends/cpu/run/fast/depthwise.h"
#include "backends/cpu/run/tile.h"

namespace ingot::cpu {

// [width, channels] of an image that has one plane.
inline Tile line_of(const TensorView& image, int64_t batch, int64_t y) {
  const Tile lines = {image.data, image.dtype, image.strides[kBatchAxis],
                      image.strides[kHeightAxis]};
  return {lines.at(batch, y).data, image.dtype, image.strides[kWidthAxis]};
}

// The window and packed weights of a convolution over two axes whose groups are narrow.
class DepthwiseFilter {
 public:
  // From the step's attributes, and its constant input 1.
  Status prepare(const KernelSetup& setup);

  const ConvWindow& window() const { return window_; }
  int64_t inputs() const { return window_.groups * group_inputs_; }
  int64_t channels() const { return window_.groups << group_outputs_log2_; }  // of the result
  // Lines from the first under the window to the last.
  int64_t reach() const { return (window_.height.taps - 1) * window_.height.dilation + 1; }
  int64_t inputs_for(int64_t channels) const {
    return (channels >> group_outputs_log2_) * group_inputs_;
  }
  // Checks all but the channels.
  static bool suits(const TensorView& image, const TensorView& result);

  // Computes line `y` of the result, from `first_channel` on. `locate` gives the address, in a
  // line of the image, of the first input that this needs.
  template <typename Locate>
  void convolve(const DepthwiseLine& line, int64_t y, int64_t image_height, int64_t first_channel,
                const Locate& locate) const {
    const float* lines[kMaxDepthwiseLines];
    for (int64_t tap = 0; tap < window_.height.taps; ++tap) {
      const int64_t source = window_.height.source(y, tap);
      lines[tap] = is_within(source, image_height) ? locate(source) : nullptr;
    }
    convolve_(
        {lines, window_.height.taps, weights_ + first_channel * window_.taps() * group_inputs_,
         window_.width, group_inputs_, group_outputs_log2_},
        line);
  }

 private:
  ConvWindow window_;
  int group_inputs_ = 1;
  int group_outputs_log2_ = 0;
  decltype(&portable::convolve_depthwise) convolve_ = nullptr;
  const float* weights_ = nullptr;
};

}  // namespace ingot::cpu
