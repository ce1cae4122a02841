// Runs steps through cuBLASLt and cuDNN, which are opened when a step first needs them.
#pragma once

#include "backends/cuda/run/kernel.h"
#include "backends/cuda/run/library/plan.h"
#include "base/allocator.h"

namespace ingot::cuda {

// Of the library that runs such steps; zero if it cannot be used here.
size_t library_version(KernelKind kind);
// Fails with INGOT_NO_ENGINE in that case.
Status require_library(KernelKind kind);

class Libraries {
 public:
  explicit Libraries(const ingot_allocator& allocator) : allocator_(allocator) {}

  // Does the host's slow part of a first call ahead of it.
  Status prepare(const Kernel& kernel, const Bindings& bindings);
  // Calls share one workspace, so they must not run side by side.
  Status enqueue(const Kernel& kernel, const Bindings& bindings, CUstream stream);

  uint64_t held_bytes() const { return held_bytes_; }  // of workspace, outgrown ones included
  void limit_workspace(uint64_t bytes) { limit_ = bytes; }

 private:
  struct Slot {
    LibraryProblem problem;
    Owned<LibraryPlan> plan;
  };

  Status prepare(const Kernel& kernel, const Bindings& bindings, void** addresses,
                 LibraryPlan*& plan);
  Status find_plan(const LibraryProblem& problem, LibraryPlan*& plan);
  Status reserve_workspace(size_t bytes);

  const ingot_allocator& allocator_;
  Owned<Library> cublas_;
  Owned<Library> cudnn_;
  Array<Slot> slots_;
  size_t next_slot_ = 0;

  // Each at least twice the one before. Graphs may still use the earlier ones.
  DeviceMemory workspaces_[48];
  size_t workspace_count_ = 0;
  size_t workspace_bytes_ = 0;
  uint64_t held_bytes_ = 0;
  uint64_t limit_ = UINT64_MAX;
};

}  // namespace ingot::cuda
