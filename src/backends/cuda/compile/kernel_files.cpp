#include "backends/cuda/compile/kernel_files.h"

namespace ingot::cuda {

std::span<const KernelFile> kernel_files() {
  static constexpr KernelFile kFiles[] = {
#include "backends/cuda/kernel_files.inc"
  };
  return kFiles;
}

}  // namespace ingot::cuda
