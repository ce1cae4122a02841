// A model's weights and kernels on one GPU.
#pragma once

#include <optional>

#include "backends/cuda/run/kernel.h"
#include "runtime/device.h"

namespace ingot::cuda {

// A step's use of one of its plan's inputs or outputs, whose addresses change between calls.
struct ExternalUse {
  uint32_t step = 0;
  TensorId tensor = 0;
};

struct LoadedPlan {
  Array<Kernel> kernels;             // by step; those that the session runs are left unset
  Array<ExternalUse> external_uses;  // in the order of their steps
  bool uses_error_word = false;

  // Just past the last of these steps that can set the error word; `first` if none can.
  uint32_t end_of_error_word_uses(uint32_t first, uint32_t end) const;
};

class CudaEngine final : public Engine {
 public:
  CudaEngine(const Device& device, const ingot_allocator& allocator)
      : device_(device), allocator_(allocator) {}
  ~CudaEngine() override { closing_.emplace(device_); }

  Status load(const EngineView& view);

  const void* constant_address(uint32_t index) const override { return constants_[index]; }
  uint64_t weight_bytes() const override { return weight_bytes_; }
  Status create_executor(bool deferred_checks, Owned<Executor>& executor) const override;

  const Device& device() const { return device_; }
  const ingot_allocator& allocator() const { return allocator_; }
  const LoadedPlan& plan(uint32_t index) const { return plans_[index]; }
  CUfunction copy_function() const { return copy_code_.function(); }

 private:
  struct SharedCode {
    const std::byte* cubin = nullptr;
    Code code;
  };

  Status load_plan(const PlanView& view, LoadedPlan& plan);
  Status load_kernel(const StepView& step, Kernel& kernel);
  Status find_external_uses(const PlanView& view, LoadedPlan& plan) const;
  Status upload_weights(const EngineView& view);

  std::optional<ContextScope> closing_;  // first, so that it outlasts the other members
  Device device_;
  const ingot_allocator& allocator_;
  Array<SharedCode> code_;  // the used ones come first
  Code copy_code_;
  Array<LoadedPlan> plans_;
  DeviceMemory weights_;
  uint64_t weight_bytes_ = 0;
  Array<const void*> constants_;
};

}  // namespace ingot::cuda
