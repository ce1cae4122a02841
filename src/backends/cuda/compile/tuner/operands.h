// An operation's tensors on the device, at one set of shapes.
#pragma once

#include <map>

#include "backends/cuda/compile/tactic.h"
#include "backends/cuda/compile/tuner/bench.h"
#include "backends/cuda/compile/tuner/sizes.h"

namespace ingot::cuda {

struct Placed {
  std::byte* data = nullptr;
  size_t bytes = 0;  // with a margin after it, in which stray writes show
};

// Copies of it share the buffers that were placed before the copy.
class Operands {
 public:
  Operands(Bench& bench, const Operation& operation, TrialSizes sizes);

  int64_t value(const Size& size) const { return sizes_(size); }

  // A buffer that is new here is uploaded if it is a constant, and else poisoned.
  Placed place(const BufferPtr& buffer);

  // Poisons the outputs, and gives inputs in the same buffers their contents again.
  void reset_outputs();
  // Leaves the activations in L2, and nothing else.
  void arrange_cache();

 private:
  void fill(const TensorRef& tensor, int position);

  Bench* bench_;
  const Operation* operation_;
  TrialSizes sizes_;
  std::map<BufferPtr, Placed> placed_;
};

// Steps with every address and size worked out.
class BoundSteps {
 public:
  // `steps` must outlive this.
  BoundSteps(Bench& bench, Operands operands, const std::vector<Step>& steps);

  std::span<const Kernel> once() const { return std::span(kernels_).first(steps_.size()); }
  // The steps over and over. Each round has its own copy of the constants, so that it finds them
  // outside L2, as it would in a model. Earlier spans and bindings become invalid.
  std::span<const Kernel> repeated(size_t rounds);
  Bindings bindings() const { return {tensors_.data(), sizes_.data()}; }

 private:
  using Copies = std::map<BufferPtr, std::byte*>;

  Copies copy_constants();
  void add_round(const Copies& copies);
  std::span<const uint32_t> add_tensors(const std::vector<TensorRef>& tensors,
                                        const Copies& copies);
  std::span<const uint32_t> add_sizes(const Sizes& sizes);
  CUfunction load(const ConstantPtr& cubin, int64_t shared_bytes);

  Bench& bench_;
  Operands operands_;
  const std::vector<Step>& steps_;
  std::map<ConstantPtr, Code> code_;
  std::vector<Kernel> kernels_;
  std::vector<TensorView> tensors_;
  std::vector<int64_t> sizes_;
  std::deque<std::vector<uint32_t>> indices_;
};

}  // namespace ingot::cuda
