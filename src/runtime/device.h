// The seam between the runtime and a back end's run half.
//
// The runtime checks inputs, computes sizes, owns arenas and state, and runs branches and host
// calls. A back end holds the weights and runs each unbroken run of kernel steps, called a region.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/allocator.h"
#include "base/status.h"
#include "runtime/plan_view.h"

namespace ingot {

// A plan bound to one call's sizes and addresses.
struct Frame {
  uint32_t plan = 0;
  const TensorView* tensors = nullptr;  // by TensorId
  const int64_t* sizes = nullptr;       // by SizeId
  // The plan's symbols. With `memory_epoch` they determine everything in the frame except the
  // addresses of inputs and outputs, which are aligned to kExternalAlignment.
  std::span<const int64_t> symbols;
  uint64_t memory_epoch = 0;              // changes whenever the session moves an arena
  double* step_seconds = nullptr;         // when profiling: add each step's time, by step index
  uint64_t own_bytes_limit = UINT64_MAX;  // how far ExecutorStats::own_bytes may grow
  bool is_warm_up = false;  // memory has stopped growing: prepare now what would make a replay fast
};

struct ExecutorStats {
  uint64_t synchronizations = 0;  // waits for the device, within calls
  uint64_t graph_misses = 0;      // regions that did not replay a graph that was ready
  uint64_t own_bytes = 0;         // scratch that the executor holds, apart from what it allocated
};

inline Status over_memory_limit() {
  return fail(INGOT_OUT_OF_MEMORY, "out of memory: the session's memory limit is too low for this");
}

// On a GPU. The session copies a caller's tensor that falls short.
inline constexpr size_t kExternalAlignment = 16;

// A session's share of a device. Its work happens in the order in which it is asked for.
class Executor {
 public:
  virtual ~Executor() = default;

  // These bracket a call; `end_call` follows every successful `begin_call`. It reports the error
  // word. The functions further down may also be used outside a call.
  virtual Status begin_call(void* stream) = 0;
  virtual Status end_call() = 0;

  virtual Status run_region(const Frame& frame, uint32_t first_step, uint32_t end_step) = 0;

  virtual Status allocate(size_t bytes, void** memory) = 0;
  virtual void release(void* memory) = 0;  // waits for work that may use it
  virtual void release_scratch() {}        // which the next region allocates again
  // Both are on the device, with the same shape and dtype and any strides.
  virtual Status copy(const TensorView& from, const TensorView& to) = 0;
  // These three are complete on return.
  virtual Status upload(const void* host, void* device, size_t bytes) = 0;
  virtual Status download(const void* device, void* host, size_t bytes) = 0;
  virtual Status synchronize() = 0;

  virtual ExecutorStats stats() const { return {}; }
};

// A model's share of a device: weights and kernels, immutable once loaded.
class Engine {
 public:
  virtual ~Engine() = default;

  // Where kernels find a constant. Null for one that no step reads from there.
  virtual const void* constant_address(uint32_t index) const = 0;
  virtual uint64_t weight_bytes() const = 0;
  virtual Status create_executor(bool deferred_checks, Owned<Executor>& executor) const = 0;
};

struct EngineOptions {
  const ingot_allocator* allocator = nullptr;  // outlives the engine
  int device_index = 0;
  int threads = 0;  // zero: every core available
};

// Each fails with INGOT_NO_ENGINE where building the graph again on this host would help.
namespace cpu {
Status load_engine(const EngineView& view, const EngineOptions& options, Owned<Engine>& engine);
}
namespace cuda {
Status load_engine(const EngineView& view, const EngineOptions& options, Owned<Engine>& engine);
}

}  // namespace ingot
