// Puts kernels on streams. It holds what one session, or the tuner, needs for that.
#pragma once

#include "backends/cuda/run/kernel.h"
#include "backends/cuda/run/library/libraries.h"
#include "base/allocator.h"

namespace ingot::cuda {

// Each is on unless its environment variable is 0 when the session is created.
struct Switches {
  bool graphs = true;            // INGOT_CUDA_GRAPHS
  bool dependent_launch = true;  // INGOT_CUDA_DEPENDENT_LAUNCH
  bool branches = true;          // INGOT_CUDA_BRANCHES
};

// The device's context must be current whenever a launcher is used or destroyed.
class Launcher {
 public:
  Launcher(const Device& device, const ingot_allocator& allocator);
  Status start();

  // `kernel` is not empty. Only a generated kernel can start early.
  Status enqueue(const Kernel& kernel, const Bindings& bindings, CUstream stream,
                 bool starts_early = false);
  Status enqueue_in_order(std::span<const Kernel> kernels, const Bindings& bindings,
                          CUstream stream);

  // The error word, which the host can read without a copy.
  CUdeviceptr error_word() const { return error_address_; }
  uint32_t errors() const;
  void clear_errors();  // while no kernel runs

  const ingot_allocator& allocator() const { return allocator_; }
  Libraries& libraries() { return libraries_; }
  const Libraries& libraries() const { return libraries_; }
  const Switches& switches() const { return switches_; }
  CUstream own_stream() const { return stream_.get(); }

 private:
  const ingot_allocator& allocator_;
  Switches switches_;
  Stream stream_;
  HostMemory error_word_;
  CUdeviceptr error_address_ = 0;
  Libraries libraries_;
};

}  // namespace ingot::cuda
