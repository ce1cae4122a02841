// Finds which steps must wait for which, from the memory that they read and write.
#pragma once

#include "backends/cuda/run/kernel.h"
#include "base/allocator.h"

namespace ingot::cuda {

// False only where two tensors certainly share no byte.
bool may_overlap(const TensorView& a, const TensorView& b);

class Dependencies {
 public:
  // Without `branches`, each step waits for the one before it.
  Dependencies(std::span<const Kernel> kernels, const Bindings& bindings, bool branches)
      : kernels_(kernels), bindings_(bindings), branches_(branches) {}
  Status allocate(const ingot_allocator& allocator);

  // The earlier steps that `step` waits for, latest first, without any that another implies. Ask
  // once for each step that is not empty, in order. The answer lasts until the next question.
  std::span<const uint32_t> of(uint32_t step);

 private:
  bool conflict(const Kernel& earlier, const Kernel& later) const;
  bool any_overlap(std::span<const uint32_t> a, std::span<const uint32_t> b) const;
  uint64_t* ancestors(uint32_t step) const { return &ancestors_[step * words_]; }

  std::span<const Kernel> kernels_;
  Bindings bindings_;
  bool branches_;
  size_t words_ = 0;
  Array<uint64_t> ancestors_;  // a row of bits for each step
  Array<uint32_t> found_;
};

}  // namespace ingot::cuda
