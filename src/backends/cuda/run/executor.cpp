#include "backends/cuda/run/executor.h"

#include "backends/cuda/run/nvtx.h"
#include "backends/cuda/run/profile.h"
#include "backends/cuda/run/strided_copy.h"

namespace ingot::cuda {
namespace {

// Launching so few kernels costs the host no more than updating and launching a graph.
constexpr size_t kMinStepsForGraph = 3;

Status refuse_in_capture(const char* doing) {
  return fail(INGOT_UNSUPPORTED,
              "cannot %s while the caller captures the stream: call the model with these shapes "
              "before the capture, and capture only models whose control flow and sizes do not "
              "depend on data",
              doing);
}

}  // namespace

CudaExecutor::CudaExecutor(const CudaEngine& engine, bool deferred_checks)
    : engine_(engine),
      launcher_(engine.device(), engine.allocator()),
      regions_(launcher_),
      deferred_checks_(deferred_checks) {}

CudaExecutor::~CudaExecutor() {
  closing_.emplace(engine_.device());
  if (launcher_.own_stream() != nullptr) static_cast<void>(synchronize());
}

Status CudaExecutor::start() {
  const ContextScope scope(engine_.device());
  INGOT_TRY(order_.start());
  INGOT_TRY(
      check(driver().create_event(mark_.receive(), CU_EVENT_DISABLE_TIMING), "create an event"));
  return launcher_.start();
}

Status CudaExecutor::begin_call(void* stream) {
  const ContextScope scope(engine_.device());
  stream_ = static_cast<CUstream>(stream);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  INGOT_TRY(check(driver().is_capturing(stream_, &capture), "use the caller's stream"));
  const bool is_captured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
  if (!is_captured) INGOT_TRY(order_.enter(stream_));
  phase_ = is_captured ? Phase::kInCapture : Phase::kInCall;
  may_have_set_errors_ = false;
  begin_range("ingot call");
  return {};
}

Status CudaExecutor::end_call() {
  const Status status = finish_call();
  end_range();
  return status;
}

Status CudaExecutor::finish_call() {
  const ContextScope scope(engine_.device());
  if (std::exchange(phase_, Phase::kIdle) == Phase::kInCapture) return {};
  INGOT_TRY(order_.leave());
  if (deferred_checks_) return check_previous_call();
  return may_have_set_errors_ ? check_at_mark() : Status();
}

Status CudaExecutor::mark() const {
  return check(driver().record_event(mark_.get(), stream_), "record an event");
}

Status CudaExecutor::check_at_mark() {
  ++synchronizations_;
  INGOT_TRY(check(driver().synchronize_event(mark_.get()), "finish the model's work"));
  if (launcher_.errors() == 0) return {};

  INGOT_TRY(wait());
  const uint32_t errors = launcher_.errors();
  launcher_.clear_errors();
  const char* when = deferred_checks_ ? " in the previous call or this one" : "";
  if ((errors & kIndexOutOfRange) != 0) {
    return fail(INGOT_INDEX_OUT_OF_RANGE, "a tensor held an index that is out of range%s", when);
  }
  return fail(INGOT_BAD_INPUT, "an integer was divided by zero%s", when);
}

// This call's work is queued by now, so the GPU stays busy during the wait.
Status CudaExecutor::check_previous_call() {
  if (std::exchange(is_check_due_, false)) INGOT_TRY(check_at_mark());
  is_check_due_ = may_have_set_errors_;
  return is_check_due_ ? mark() : Status();
}

Status CudaExecutor::run_region(const Frame& frame, uint32_t first_step, uint32_t end_step) {
  const ContextScope scope(engine_.device());
  INGOT_TRY(choose_stream());
  launcher_.libraries().limit_workspace(frame.own_bytes_limit);
  const LoadedPlan& plan = engine_.plan(frame.plan);
  const uint32_t checked_end = plan.end_of_error_word_uses(first_step, end_step);
  if (checked_end == first_step) return run({plan, frame, first_step, end_step});
  may_have_set_errors_ = true;
  if (deferred_checks_ || phase_ == Phase::kInCapture) {
    return run({plan, frame, first_step, end_step});
  }
  // The call waits only for the steps that can fail. An embedding comes first, so the host returns
  // while the rest of the model runs.
  INGOT_TRY(run({plan, frame, first_step, checked_end}));
  INGOT_TRY(mark());
  return checked_end < end_step ? run({plan, frame, checked_end, end_step}) : Status();
}

Status CudaExecutor::run(const Region& region) {
  if (region.frame.step_seconds != nullptr) return profile(region);
  if (phase_ == Phase::kInCapture || !launcher_.switches().graphs ||
      region.kernels().size() < kMinStepsForGraph) {
    return launcher_.enqueue_in_order(region.kernels(), region.bindings(), stream_);
  }
  return regions_.run(region, stream_);
}

Status CudaExecutor::profile(const Region& region) {
  INGOT_TRY(prepare_to_wait("profile"));
  for (uint32_t step = region.first; step < region.end; ++step) {
    INGOT_TRY(profile_kernel(launcher_, region.plan.kernels[step], region.bindings(), stream_,
                             region.frame.step_seconds[step]));
  }
  return {};
}

Status CudaExecutor::allocate(size_t bytes, void** memory) {
  if (phase_ == Phase::kInCapture) return refuse_in_capture("allocate memory");
  const ContextScope scope(engine_.device());
  released_in_capture_.reset();
  CUdeviceptr address = 0;
  INGOT_TRY(allocate_on_device(bytes, "a session", &address));
  *memory = to_pointer(address);
  return {};
}

void CudaExecutor::release(void* memory) {
  if (memory == nullptr) return;
  const ContextScope scope(engine_.device());
  if (phase_ == Phase::kInCapture) {
    // Freeing would break the capture. The allocation that comes next fails, so one place is
    // enough.
    *released_in_capture_.receive() = to_address(memory);
    return;
  }
  static_cast<void>(synchronize());
  driver().free(to_address(memory));
}

Status CudaExecutor::copy(const TensorView& from, const TensorView& to) {
  const ContextScope scope(engine_.device());
  INGOT_TRY(choose_stream());
  return strided_copy(engine_.copy_function(), from, to, stream_);
}

Status CudaExecutor::upload(const void* host, void* device, size_t bytes) {
  if (bytes == 0) return {};
  const ContextScope scope(engine_.device());
  INGOT_TRY(prepare_to_wait("upload a tensor"));
  INGOT_TRY(
      check(driver().copy_to_device(to_address(device), host, bytes, stream_), "upload a tensor"));
  return wait();
}

Status CudaExecutor::download(const void* device, void* host, size_t bytes) {
  if (bytes == 0) return {};
  const ContextScope scope(engine_.device());
  INGOT_TRY(prepare_to_wait("read a value from the GPU"));
  INGOT_TRY(
      check(driver().copy_to_host(host, to_address(device), bytes, stream_), "download a tensor"));
  return wait();
}

Status CudaExecutor::synchronize() {
  const ContextScope scope(engine_.device());
  INGOT_TRY(prepare_to_wait("wait for the GPU"));
  return wait();
}

ExecutorStats CudaExecutor::stats() const {
  return {synchronizations_, regions_.misses(), launcher_.libraries().held_bytes()};
}

Status CudaExecutor::choose_stream() {
  if (phase_ != Phase::kIdle) return {};
  stream_ = launcher_.own_stream();
  return order_.enter(stream_);
}

Status CudaExecutor::prepare_to_wait(const char* doing) {
  return phase_ == Phase::kInCapture ? refuse_in_capture(doing) : choose_stream();
}

Status CudaExecutor::wait() {
  if (phase_ == Phase::kInCall) ++synchronizations_;
  return check(driver().synchronize_stream(stream_), "finish the model's work");
}

}  // namespace ingot::cuda
