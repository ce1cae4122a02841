#pragma once

#include "backends/cpu/run/fast/conv_window.h"
#include "backends/cpu/run/fast/panels.h"

namespace ingot::cpu {

// A step's constant int8 input 1, [groups * columns, taps * channels], packed for run_strips. Each
// tap's channels are padded to whole words.
class BytePanels {
 public:
  // The left factor's bytes are `left_offset` more than the numbers that they stand for.
  Status prepare(const KernelSetup& setup, const ConvWindow& window, int left_offset);

  const Packer& packer() const { return packer_; }
  const float* data() const { return panels_; }
  int64_t tap_words() const { return tap_words_; }
  int64_t group_words() const { return group_words_; }
  // What each column's sums lack, or null if nothing.
  const int32_t* corrections() const { return corrections_; }

 private:
  Packer packer_;
  const float* panels_ = nullptr;
  const int32_t* corrections_ = nullptr;
  int64_t tap_words_ = 0;
  int64_t group_words_ = 0;
};

}  // namespace ingot::cpu
