// A session's work on a GPU.
#pragma once

#include <optional>

#include "backends/cuda/run/region_cache.h"
#include "backends/cuda/run/stream_order.h"

namespace ingot::cuda {

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const CudaEngine& engine, bool deferred_checks);
  ~CudaExecutor() override;
  Status start();

  Status begin_call(void* stream) override;
  Status end_call() override;
  Status run_region(const Frame& frame, uint32_t first_step, uint32_t end_step) override;

  Status allocate(size_t bytes, void** memory) override;
  void release(void* memory) override;
  Status copy(const TensorView& from, const TensorView& to) override;
  Status upload(const void* host, void* device, size_t bytes) override;
  Status download(const void* device, void* host, size_t bytes) override;
  Status synchronize() override;

  ExecutorStats stats() const override;

 private:
  enum class Phase : uint8_t {
    kIdle,
    kInCall,
    kInCapture,  // in a call on a stream that the caller is capturing, where nothing may wait
  };

  Status choose_stream();
  Status prepare_to_wait(const char* doing);
  Status wait();
  Status mark() const;
  Status finish_call();
  Status check_at_mark();
  Status check_previous_call();
  Status run(const Region& region);
  Status profile(const Region& region);

  std::optional<ContextScope> closing_;  // first, so that it outlasts the other members
  const CudaEngine& engine_;
  Launcher launcher_;
  RegionCache regions_;
  StreamOrder order_;
  Phase phase_ = Phase::kIdle;
  CUstream stream_ = nullptr;
  DeviceMemory released_in_capture_;
  uint64_t synchronizations_ = 0;

  bool deferred_checks_;
  bool may_have_set_errors_ = false;  // in this call
  bool is_check_due_ = false;         // for the previous call
  Event mark_;                        // after the last kernel that may have set the error word
};

}  // namespace ingot::cuda
