// A session's CUDA graphs: one for each region and set of shapes, the least recently used going
// first.
#pragma once

#include "backends/cuda/run/engine.h"
#include "backends/cuda/run/recording.h"

namespace ingot::cuda {

// Steps `first` to `end` of a plan, in one call.
struct Region {
  const LoadedPlan& plan;
  const Frame& frame;
  uint32_t first;
  uint32_t end;

  std::span<const Kernel> kernels() const { return {&plan.kernels[first], end - first}; }
  Bindings bindings() const { return {frame.tensors, frame.sizes}; }
  std::span<const ExternalUse> external_uses() const;
};

class RegionCache {
 public:
  explicit RegionCache(Launcher& launcher) : launcher_(launcher) {}

  // Shapes that are seen for the first time run kernel by kernel, as they may never come again.
  Status run(const Region& region, CUstream stream);
  // How often a region had no graph ready.
  uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    uint64_t last_use = 0;  // zero if the entry is free
    uint32_t plan = 0;
    uint32_t first = 0;
    uint32_t end = 0;
    Array<int64_t> symbols;
    Recording recording;
    Array<const void*> addresses;  // that the graph has now, for each external use

    bool holds(const Region& region) const;
    void clear();
  };

  Entry* find(const Region& region);
  Status remember(const Region& region);
  Status record(const Region& region, Entry& entry);
  Status rebind(const Region& region, Entry& entry);

  Launcher& launcher_;
  Array<Entry> entries_;
  uint64_t memory_epoch_ = 0;
  uint64_t clock_ = 0;
  uint64_t misses_ = 0;
};

}  // namespace ingot::cuda
