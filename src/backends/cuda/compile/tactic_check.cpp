#include "backends/cuda/compile/tactic_check.h"

#include "backends/cuda/compile/tuner/tuner.h"

namespace ingot::cuda {

std::vector<std::vector<TacticReport>> check_tactics(std::span<const Operation> operations,
                                                     const CompileOptions& options,
                                                     const std::string& name_filter) {
  const BuildTarget target =
      resolve_target(options.targets.empty() ? "" : options.targets.front(), options);
  KernelCompiler compiler(target.architecture, options);
  return Tuner(target, options, compiler).survey(operations, name_filter);
}

bool has_gpu() {
  Device device;
  return open_device(0, device).ok();
}

}  // namespace ingot::cuda
