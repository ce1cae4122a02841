// A generated kernel's grid and arguments for one call.
#pragma once

#include "backends/cuda/run/kernel.h"

namespace ingot::cuda {

class BoundLaunch {
 public:
  BoundLaunch() = default;
  BoundLaunch(const BoundLaunch&) = delete;
  BoundLaunch& operator=(const BoundLaunch&) = delete;

  Status bind(const Kernel& kernel, const Bindings& bindings, CUdeviceptr error_word);

  // With `starts_early`, the kernel may start while the one before it on the stream still runs.
  Status enqueue(CUstream stream, bool starts_early);
  // Gives these arguments to the node that `enqueue` made under capture.
  Status update(CUgraphExec graph, CUgraphNode node);

 private:
  Status bind_arguments(SettingsReader& reader, const Kernel& kernel, const Bindings& bindings,
                        CUdeviceptr error_word);

  CUtensorMap maps_[kMaxTensorMaps];
  uint64_t values_[kMaxArguments];
  void* arguments_[kMaxArguments];
  LaunchSettings settings_;
  CUfunction function_ = nullptr;
  unsigned grid_[3] = {};
};

}  // namespace ingot::cuda
