#include "compiler/api/backends.h"

#include "compiler/error.h"

#ifdef INGOT_DEFAULT_GPU_TARGETS
#include "backends/cuda/run/driver.h"
#endif

namespace ingot {

std::string name_of(ingot_device device) {
  return device.kind == INGOT_CPU ? "cpu" : fmt::format("cuda:{}", device.index);
}

ingot_device_kind device_of_target(const std::string& target) {
  return target.starts_with("sm_") ? INGOT_CUDA : INGOT_CPU;
}

std::vector<std::string> default_targets([[maybe_unused]] const CompileOptions& options) {
#ifdef INGOT_DEFAULT_GPU_TARGETS
  cuda::Device first;
  if (options.device.kind == INGOT_CUDA && !cuda::open_device(0, first).ok()) {
    return {INGOT_DEFAULT_GPU_TARGETS};
  }
#endif
  return {""};
}

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target,
                                      TacticLog* log) {
  if (options.device.kind == INGOT_CPU) return cpu::make_backend(options, target, log);
#ifdef INGOT_WITH_CUDA
  return cuda::make_backend(options, target, log);
#else
  raise(INGOT_DEVICE_ERROR, "device: this build of Ingot compiles for the CPU only, got {}",
        name_of(options.device));
#endif
}

}  // namespace ingot
