// Works out which GPU a build is for.
#pragma once

#include <optional>
#include <string>

#include "backends/cuda/compile/tactic.h"
#include "backends/cuda/run/driver.h"

namespace ingot::cuda {

struct BuildTarget {
  int architecture = 0;  // of the cubins
  // What tactics may use. INGOT_CUDA_LIMIT=sm_86 lowers it to what that architecture has.
  Target features;
  std::optional<Device> device;  // where tactics can be timed, if this host has such a GPU
};

// `name` is such as "sm_86", or empty for the GPU that `options` names.
BuildTarget resolve_target(const std::string& name, const CompileOptions& options);

}  // namespace ingot::cuda
