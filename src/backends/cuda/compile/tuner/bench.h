// What the tuner keeps on the device for a whole build.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "backends/cuda/compile/kernel_compiler.h"
#include "backends/cuda/compile/tuner/gpu_turn.h"
#include "backends/cuda/kernels/host_jobs.cuh"
#include "backends/cuda/run/launcher.h"

namespace ingot::cuda {

// The device's context must be current while a bench is made or used.
class Bench {
 public:
  static constexpr const char* kSource = "#include \"tuning.cuh\"\n";

  Bench(const Device& device, KernelCompiler& compiler);
  ~Bench() { closing_.emplace(device_); }

  const Device& device() const { return device_; }
  // INGOT_CUDA_SANITIZE=1 suits compute-sanitizer: every buffer is an allocation of its own, of
  // its exact size, and nothing is timed.
  bool is_sanitized() const { return is_sanitized_; }
  Launcher& launcher() { return launcher_; }
  GpuTurn& turn() { return turn_; }
  CUstream stream() const { return launcher_.own_stream(); }

  // Memory is a stack, as the driver's allocations are slow.
  struct Mark {
    size_t slab = 0;
    size_t used = 0;
  };
  Mark mark() const { return top_; }
  void release_to(Mark mark);
  std::byte* allocate(size_t bytes);

  // These queue work on the stream.
  void run(TuningJob job);
  void poison(void* memory, size_t bytes) const;  // with NaN, in every floating-point type
  void upload(const void* host, void* memory, size_t bytes) const;
  void copy(const void* from, void* to, size_t bytes) const;
  void pull_into_l2(const void* memory, size_t bytes);
  void evict_l2();

  // These wait for it. `what` names the work in messages.
  void finish(const std::string& what) const;
  Comparison compare(TuningJob job);
  void download(const void* memory, void* host, size_t bytes) const;

 private:
  struct Slab {
    DeviceMemory memory;
    size_t bytes = 0;
  };

  void add_slab(size_t bytes);

  std::optional<ContextScope> closing_;  // first, so that it outlasts the other members
  Device device_;
  bool is_sanitized_;
  Launcher launcher_;
  GpuTurn turn_;
  Code code_;
  std::deque<Slab> slabs_;
  Mark top_;
  std::byte* filler_ = nullptr;  // for `evict_l2`
  Comparison* comparison_ = nullptr;
};

}  // namespace ingot::cuda
