#include "backends/cuda/run/launcher.h"

#include <cstdlib>

#include "backends/cuda/run/bound_launch.h"
#include "backends/cuda/run/nvtx.h"

namespace ingot::cuda {
namespace {

bool is_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr || std::strcmp(value, "0") != 0;
}

}  // namespace

Launcher::Launcher(const Device& device, const ingot_allocator& allocator)
    : allocator_(allocator),
      switches_{is_on("INGOT_CUDA_GRAPHS"),
                is_on("INGOT_CUDA_DEPENDENT_LAUNCH") && device.architecture >= 90,
                is_on("INGOT_CUDA_BRANCHES")},
      libraries_(allocator) {}

Status Launcher::start() {
  const Driver& api = driver();
  INGOT_TRY(check(api.create_stream(stream_.receive(), CU_STREAM_NON_BLOCKING), "create a stream"));
  INGOT_TRY(
      check(api.allocate_host(error_word_.receive(), sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP),
            "allocate the error word"));
  clear_errors();
  return check(api.mapped_address(&error_address_, error_word_.get(), 0), "map the error word");
}

Status Launcher::enqueue(const Kernel& kernel, const Bindings& bindings, CUstream stream,
                         bool starts_early) {
  Status status;
  begin_range(kernel.label);
  if (kernel.kind == KernelKind::kLaunch) {
    BoundLaunch launch;
    status = launch.bind(kernel, bindings, error_address_);
    if (status.ok()) status = launch.enqueue(stream, starts_early);
  } else {
    status = libraries_.enqueue(kernel, bindings, stream);
  }
  end_range();
  return status.ok() ? status : kernel.failure(status);
}

Status Launcher::enqueue_in_order(std::span<const Kernel> kernels, const Bindings& bindings,
                                  CUstream stream) {
  bool follows_own_kernel = false;
  for (const Kernel& kernel : kernels) {
    if (kernel.is_empty(bindings)) continue;
    INGOT_TRY(enqueue(kernel, bindings, stream, follows_own_kernel && switches_.dependent_launch));
    follows_own_kernel = kernel.kind == KernelKind::kLaunch;
  }
  return {};
}

uint32_t Launcher::errors() const {
  return *static_cast<const volatile uint32_t*>(error_word_.get());
}

void Launcher::clear_errors() {
  *static_cast<volatile uint32_t*>(error_word_.get()) = 0;
}

}  // namespace ingot::cuda
