// The CPU's side of runtime/device.h.
#include <algorithm>
#include <cstring>

#include "backends/cpu/run/kernel_table.h"
#include "backends/cpu/run/kernels/elementwise.h"
#include "backends/cpu/run/memory.h"
#include "base/clock.h"
#include "runtime/device.h"

namespace ingot::cpu {
namespace {

struct LoadedStep {
  Owned<Kernel> kernel;
  std::span<const TensorId> inputs;
  std::span<const TensorId> outputs;
  const char* label = "";
  bool is_static = true;
};

Status failure_in(const LoadedStep& step, Status status) {
  return fail(status.code(), "step '%s': %s", step.label, status.message());
}

bool writes_nothing(const Operands& operands) {
  for (int index = 0; index < operands.output_count(); ++index) {
    if (operands.output(index).element_count() != 0) return false;
  }
  return true;
}

class CpuEngine final : public Engine {
 public:
  CpuEngine(const EngineView& view, const ingot_allocator& allocator)
      : view_(view), allocator_(allocator), weights_(allocator) {}

  Status load(int thread_count) {
    INGOT_TRY(choose_isa(isa_));
    INGOT_TRY(pool_.initialize(allocator_, thread_count));
    INGOT_TRY(is_read_in_place_.allocate(allocator_, view_.constant_count()));
    std::fill(is_read_in_place_.begin(), is_read_in_place_.end(), false);
    INGOT_TRY(plans_.allocate(allocator_, view_.plan_count()));
    for (uint32_t plan = 0; plan < plans_.size(); ++plan) {
      INGOT_TRY(load_plan(view_.plan(plan), plans_[plan]));
    }
    return place_constants();
  }

  const void* constant_address(uint32_t index) const override { return addresses_[index]; }

  uint64_t weight_bytes() const override {
    uint64_t bytes = weights_.byte_count();
    for (uint32_t index = 0; index < is_read_in_place_.size(); ++index) {
      if (is_read_in_place_[index]) bytes += view_.constant(index).size();
    }
    return bytes;
  }

  Status create_executor(bool deferred_checks, Owned<Executor>& executor) const override;

  const LoadedStep& step(uint32_t plan, uint32_t index) const { return plans_[plan][index]; }
  const ingot_allocator& allocator() const { return allocator_; }
  ThreadPool& pool() const { return pool_; }
  Isa isa() const { return isa_; }

 private:
  Status load_plan(const PlanView& plan, Array<LoadedStep>& steps) {
    INGOT_TRY(plan.check_static_tensors(allocator_));
    Array<TensorView> typical;
    INGOT_TRY(typical.allocate(allocator_, plan.tensor_count()));
    for (TensorId tensor = 0; tensor < typical.size(); ++tensor) {
      typical[tensor] = plan.typical(tensor);
    }
    INGOT_TRY(steps.allocate(allocator_, plan.step_count()));
    for (uint32_t index = 0; index < steps.size(); ++index) {
      const StepView step = plan.step(index);
      if (!step.is_kernel()) continue;
      const Operands operands{typical.data(), step.inputs(), step.outputs()};
      const Status status =
          load_step({step, plan, operands, allocator_, pool_, isa_, weights_}, steps[index]);
      if (!status.ok()) return failure_in(steps[index], status);
    }
    return {};
  }

  Status load_step(const KernelSetup& setup, LoadedStep& loaded) {
    loaded.inputs = setup.step.inputs();
    loaded.outputs = setup.step.outputs();
    loaded.label = setup.step.label();
    for (const auto tensors : {loaded.inputs, loaded.outputs}) {
      for (const TensorId tensor : tensors) loaded.is_static &= setup.plan.is_static(tensor);
    }

    KernelFactory factory = nullptr;
    INGOT_TRY(find_factory(setup.step.kernel(), factory));
    weights_.packed_inputs = 0;
    INGOT_TRY(factory(setup, loaded.kernel));
    // A dynamic step's typical sizes are only hints, which need not agree with each other.
    if (loaded.is_static && !writes_nothing(setup.typical) &&
        !loaded.kernel->suits(setup.typical)) {
      return malformed_step();
    }
    settle_constants(setup.plan, loaded.inputs);
    return {};
  }

  // Giving a weight's pages back as soon as it is packed keeps the peak near one copy.
  void settle_constants(const PlanView& plan, std::span<const TensorId> inputs) {
    uint64_t packed = weights_.packed_inputs;
    for (const TensorId tensor : inputs) {
      const bool is_packed = (packed & 1) != 0;
      packed >>= 1;
      if (plan.storage(tensor) != Storage::kConstant) continue;
      const uint32_t constant = plan.buffer_index(tensor);
      if (is_packed) {
        view_.done_with(view_.constant(constant));
      } else {
        is_read_in_place_[constant] = true;
      }
    }
  }

  // Linux may map 2 MB of a file's pages for a read of one bias, so small constants are copied out.
  Status place_constants() {
    constexpr size_t kLargestCopy = 64 << 10;
    const auto is_copied = [&](uint32_t index) {
      const size_t bytes = view_.constant(index).size();
      return view_.is_mapped() && is_read_in_place_[index] && bytes > 0 && bytes <= kLargestCopy;
    };
    size_t total = 0;
    for (uint32_t index = 0; index < view_.constant_count(); ++index) {
      if (is_copied(index)) total += aligned_size(view_.constant(index).size());
    }
    INGOT_TRY(small_constants_.allocate(allocator_, total, kBufferAlignment));
    INGOT_TRY(addresses_.allocate(allocator_, view_.constant_count()));

    std::byte* next = small_constants_.data();
    for (uint32_t index = 0; index < addresses_.size(); ++index) {
      const std::span<const std::byte> constant = view_.constant(index);
      addresses_[index] = constant.data();
      if (!is_copied(index)) continue;
      addresses_[index] = std::memcpy(next, constant.data(), constant.size());
      next += aligned_size(constant.size());
    }
    // Reading a constant maps its neighbours too, some of which had been given back.
    for (uint32_t index = 0; index < addresses_.size(); ++index) {
      if (is_copied(index) || !is_read_in_place_[index]) view_.done_with(view_.constant(index));
    }
    return {};
  }

  EngineView view_;
  const ingot_allocator& allocator_;
  Isa isa_ = Isa::kPortable;
  mutable ThreadPool pool_;
  WeightStore weights_;
  Array<bool> is_read_in_place_;  // by constant
  Array<const void*> addresses_;  // by constant
  Array<std::byte> small_constants_;
  Array<Array<LoadedStep>> plans_;
};

// Counts the one block that a session's scratch holds, and keeps it within a limit.
struct ScratchMeter {
  const ingot_allocator& source;
  uint64_t limit = UINT64_MAX;
  size_t held = 0;
  bool has_refused = false;
  ingot_allocator allocator = {allocate, release, this};

  static void* allocate(void* user, size_t bytes, size_t alignment) {
    auto& self = *static_cast<ScratchMeter*>(user);
    self.has_refused = bytes > self.limit;
    if (self.has_refused) return nullptr;
    void* memory = self.source.allocate(self.source.user, bytes, alignment);
    self.held = memory != nullptr ? bytes : 0;
    return memory;
  }

  static void release(void* user, void* memory) {
    auto& self = *static_cast<ScratchMeter*>(user);
    self.source.release(self.source.user, memory);
    self.held = 0;
  }
};

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(const CpuEngine& engine)
      : engine_(engine),
        meter_{engine.allocator()},
        scratch_(meter_.allocator, engine.pool().thread_count()) {}

  Status begin_call(void* /*stream*/) override { return {}; }
  Status end_call() override { return {}; }

  Status run_region(const Frame& frame, uint32_t first_step, uint32_t end_step) override {
    meter_.limit = frame.own_bytes_limit;
    for (uint32_t index = first_step; index < end_step; ++index) {
      const LoadedStep& step = engine_.step(frame.plan, index);
      const int64_t start = frame.step_seconds != nullptr ? nanoseconds_now() : 0;
      if (const Status status = run_step(step, frame); !status.ok()) {
        if (!std::exchange(meter_.has_refused, false)) return failure_in(step, status);
        return failure_in(step, over_memory_limit());
      }
      if (frame.step_seconds != nullptr) {
        frame.step_seconds[index] += 1e-9 * static_cast<double>(nanoseconds_now() - start);
      }
    }
    return {};
  }

  Status allocate(size_t bytes, void** memory) override {
    return allocate_block(engine_.allocator(), bytes, *memory);
  }

  void release(void* memory) override {
    if (memory != nullptr) engine_.allocator().release(engine_.allocator().user, memory);
  }

  void release_scratch() override { scratch_.release(); }

  Status copy(const TensorView& from, const TensorView& to) override {
    copy_tensor(from, to, engine_.pool(), engine_.isa());
    return {};
  }

  Status upload(const void* host, void* device, size_t bytes) override {
    if (bytes != 0) std::memcpy(device, host, bytes);
    return {};
  }

  Status download(const void* device, void* host, size_t bytes) override {
    return upload(device, host, bytes);
  }

  Status synchronize() override { return {}; }

  ExecutorStats stats() const override { return {.own_bytes = meter_.held}; }

 private:
  // The error word costs nothing to read here, so a call stops at the step that sets it.
  Status run_step(const LoadedStep& step, const Frame& frame) {
    const Operands operands{frame.tensors, step.inputs, step.outputs};
    if (writes_nothing(operands)) return {};
    if (!step.is_static && !step.kernel->suits(operands)) return malformed_step();
    uint32_t errors = 0;
    INGOT_TRY(
        step.kernel->run({operands, frame.sizes, engine_.pool(), scratch_, errors, engine_.isa()}));
    if ((errors & kIndexOutOfRange) != 0) {
      return fail(INGOT_INDEX_OUT_OF_RANGE, "an index is out of range");
    }
    if ((errors & kDivisionByZero) != 0) {
      return fail(INGOT_BAD_INPUT, "integer division by zero");
    }
    return {};
  }

  const CpuEngine& engine_;
  ScratchMeter meter_;
  Scratch scratch_;
};

Status CpuEngine::create_executor(bool /*deferred_checks*/, Owned<Executor>& executor) const {
  return executor.emplace<CpuExecutor>(allocator_, *this);
}

}  // namespace

Status load_engine(const EngineView& view, const EngineOptions& options, Owned<Engine>& engine) {
  if (view.version() != kEngineVersion) {
    return fail(INGOT_NO_ENGINE, "the CPU engine has version %u, but this runtime runs version %u",
                static_cast<unsigned>(view.version()), static_cast<unsigned>(kEngineVersion));
  }
  INGOT_TRY(engine.emplace<CpuEngine>(*options.allocator, view, *options.allocator));
  const int thread_count = options.threads > 0 ? options.threads : default_thread_count();
  const Status status = static_cast<CpuEngine&>(*engine).load(thread_count);
  if (!status.ok()) engine.reset();
  return status;
}

}  // namespace ingot::cpu
