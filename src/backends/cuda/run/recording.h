// A run of kernels as one CUDA graph.
#pragma once

#include "backends/cuda/run/launcher.h"

namespace ingot::cuda {

class Recording {
 public:
  // Runs nothing. With `branches`, steps that share no memory may run side by side.
  Status record(Launcher& launcher, std::span<const Kernel> kernels, const Bindings& bindings,
                bool branches);
  bool is_recorded() const { return static_cast<bool>(executable_); }
  void clear();

  // Gives new addresses to the generated kernel that was recorded at `index`. Launches that are
  // already queued keep the old ones.
  Status rebind(const Launcher& launcher, size_t index, const Kernel& kernel,
                const Bindings& bindings);
  Status launch(CUstream stream) const;

 private:
  struct StepNode {
    CUgraphNode last = nullptr;  // of the step's nodes; null for an empty step
    bool is_kernel = false;
  };

  Status capture(Launcher& launcher, std::span<const Kernel> kernels, const Bindings& bindings,
                 bool branches);
  static Status find_last_node(CUstream stream, StepNode& node);

  Handle<CUgraph, &Driver::destroy_graph> graph_;  // its nodes name the executable's
  Handle<CUgraphExec, &Driver::destroy_executable> executable_;
  Array<StepNode> nodes_;
};

// Measures a stream's work between two points.
class Stopwatch {
 public:
  Status start(CUstream stream);
  Status stop(CUstream stream);
  Status read(double& seconds) const;  // waits for the stream to reach `stop`

 private:
  Event start_;
  Event stop_;
};

}  // namespace ingot::cuda
