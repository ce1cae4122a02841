#pragma once

#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/fast/winograd.h"

namespace ingot::cpu {

// A 3 x 3 convolution's weights, transformed. The output channels come in blocks, and a block holds
// for each point the panels of a matrix [channels, block's columns]. So a product reads straight
// through them.
class WinogradFilter {
 public:
  // From the step's constant float32 input 1, [outputs, 9 * channels]. Blocks are narrowed if need
  // be, to make `wanted_blocks`.
  Status prepare(const KernelSetup& setup, const WinogradTransforms& transforms,
                 int64_t wanted_blocks);

  int64_t channels() const { return channels_; }
  int64_t panel_width() const { return panel_width_; }
  int64_t block_width() const { return block_width_; }
  int64_t block_count() const { return divide_up(outputs_, block_width_); }
  int64_t columns_in(int64_t block) const {
    return std::min(block_width_, outputs_ - block * block_width_);
  }
  const float* panels(int64_t block) const { return panels_ + block * block_floats(); }
  int64_t block_floats() const { return points_ * channels_ * block_width_; }

  // The plain sum for one output, from the nine pixels under its window, whose lines are
  // `line_pitch` entries of `pixels` apart.
  float convolve(const float* const* pixels, int64_t line_pitch, int64_t output) const;

 private:
  void transform_panel(const Packer& packer, const WinogradTransforms& transforms, int64_t column,
                       float* memory) const;

  Tile original_;  // [9 * channels, outputs], in the model's file
  int64_t channels_ = 0;
  int64_t outputs_ = 0;
  int64_t points_ = 0;
  int64_t panel_width_ = 0;
  int64_t block_width_ = 0;
  const float* panels_ = nullptr;
};

}  // namespace ingot::cpu
