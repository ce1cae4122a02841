#include "backends/cuda/run/engine.h"

#include <cstdio>

#include "backends/cuda/run/executor.h"
#include "backends/cuda/run/library/libraries.h"

namespace ingot::cuda {
namespace {

template <typename Visit>
void for_each_external_use(const PlanView& view, const LoadedPlan& plan, Visit visit) {
  for (uint32_t step = 0; step < plan.kernels.size(); ++step) {
    for (const auto operands : {plan.kernels[step].inputs, plan.kernels[step].outputs}) {
      for (const TensorId tensor : operands) {
        const Storage storage = view.storage(tensor);
        if (storage == Storage::kInput || storage == Storage::kOutput)
          visit(ExternalUse{step, tensor});
      }
    }
  }
}

size_t padded(size_t bytes) {
  return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

Status check_fit(const EngineView& view, const Device& device) {
  if (view.version() != kEngineVersion) {
    return fail(INGOT_NO_ENGINE, "the GPU engine has version %u, but this release runs version %u",
                view.version(), kEngineVersion);
  }
  char target[16];
  std::snprintf(target, sizeof target, "sm_%d", device.architecture);
  if (std::strcmp(view.target(), target) != 0) {
    return fail(INGOT_NO_ENGINE, "the engine was built for %s, but the %s is %s", view.target(),
                device.name, target);
  }
  return {};
}

}  // namespace

uint32_t LoadedPlan::end_of_error_word_uses(uint32_t first, uint32_t end) const {
  if (!uses_error_word) return first;
  while (end > first && !kernels[end - 1].uses_error_word) --end;
  return end;
}

Status CudaEngine::load(const EngineView& view) {
  const ContextScope scope(device_);
  size_t step_count = 0;
  for (uint32_t plan = 0; plan < view.plan_count(); ++plan) {
    step_count += view.plan(plan).step_count();
  }
  INGOT_TRY(code_.allocate(allocator_, step_count));
  INGOT_TRY(copy_code_.load(device_, view.attributes().data(kCopyCodeAttribute)));
  INGOT_TRY(plans_.allocate(allocator_, view.plan_count()));
  for (uint32_t plan = 0; plan < view.plan_count(); ++plan) {
    INGOT_TRY(load_plan(view.plan(plan), plans_[plan]));
  }
  return upload_weights(view);
}

Status CudaEngine::load_plan(const PlanView& view, LoadedPlan& plan) {
  INGOT_TRY(plan.kernels.allocate(allocator_, view.step_count()));
  for (uint32_t index = 0; index < view.step_count(); ++index) {
    if (!view.step(index).is_kernel()) continue;
    INGOT_TRY(load_kernel(view.step(index), plan.kernels[index]));
    plan.uses_error_word |= plan.kernels[index].uses_error_word;
  }
  return find_external_uses(view, plan);
}

Status CudaEngine::load_kernel(const StepView& step, Kernel& kernel) {
  const AttributesView attributes = step.attributes();
  kernel = {step.label(), attributes.integers(kSettingsAttribute), step.inputs(), step.outputs(),
            attributes.sizes(kSizesAttribute)};
  INGOT_TRY(kernel.parse(step.kernel()));
  if (kernel.kind != KernelKind::kLaunch) return require_library(kernel.kind);

  const std::span<const std::byte> cubin = attributes.data(kCodeAttribute);
  SharedCode* shared = code_.begin();
  while (shared->cubin != nullptr && shared->cubin != cubin.data()) ++shared;
  if (shared->cubin == nullptr) {
    if (Status status = shared->code.load(device_, cubin, kernel.shared_bytes()); !status.ok()) {
      return kernel.failure(status);
    }
    shared->cubin = cubin.data();
  }
  kernel.function = shared->code.function();
  return {};
}

Status CudaEngine::find_external_uses(const PlanView& view, LoadedPlan& plan) const {
  size_t count = 0;
  for_each_external_use(view, plan, [&](ExternalUse /*use*/) { ++count; });
  INGOT_TRY(plan.external_uses.allocate(allocator_, count));
  ExternalUse* next = plan.external_uses.begin();
  for_each_external_use(view, plan, [&](ExternalUse use) { *next++ = use; });

  for (const ExternalUse use : plan.external_uses) {
    if (plan.kernels[use.step].kind == KernelKind::kLaunch) continue;
    return fail(INGOT_BAD_FILE, "library step '%s' uses an input or output of its plan",
                plan.kernels[use.step].label);
  }
  return {};
}

Status CudaEngine::upload_weights(const EngineView& view) {
  Array<bool> is_used;
  INGOT_TRY(is_used.allocate(allocator_, view.constant_count()));
  INGOT_TRY(constants_.allocate(allocator_, view.constant_count()));
  for (bool& used : is_used) used = false;
  for (const void*& address : constants_) address = nullptr;
  for (uint32_t index = 0; index < view.plan_count(); ++index) {
    const PlanView plan = view.plan(index);
    for (TensorId tensor = 0; tensor < plan.tensor_count(); ++tensor) {
      if (plan.storage(tensor) == Storage::kConstant) is_used[plan.buffer_index(tensor)] = true;
    }
  }
  for (uint32_t index = 0; index < is_used.size(); ++index) {
    if (is_used[index]) weight_bytes_ += padded(view.constant(index).size());
  }
  INGOT_TRY(allocate_on_device(weight_bytes_, "the weights", weights_.receive()));

  Stream stream;
  INGOT_TRY(
      check(driver().create_stream(stream.receive(), CU_STREAM_NON_BLOCKING), "create a stream"));
  CUdeviceptr next = weights_.get();
  for (uint32_t index = 0; index < is_used.size(); ++index) {
    if (!is_used[index]) continue;
    const std::span<const std::byte> bytes = view.constant(index);
    constants_[index] = to_pointer(next);
    if (bytes.empty()) continue;
    INGOT_TRY(check(driver().copy_to_device(next, bytes.data(), bytes.size(), stream.get()),
                    "upload the weights"));
    view.done_with(bytes);  // a copy from pageable memory has read it all on return
    next += padded(bytes.size());
  }
  return check(driver().synchronize_stream(stream.get()), "upload the weights");
}

Status CudaEngine::create_executor(bool deferred_checks, Owned<Executor>& executor) const {
  INGOT_TRY(executor.emplace<CudaExecutor>(allocator_, *this, deferred_checks));
  const Status status = static_cast<CudaExecutor&>(*executor).start();
  if (!status.ok()) executor.reset();
  return status;
}

Status load_engine(const EngineView& view, const EngineOptions& options, Owned<Engine>& engine) {
  Device device;
  INGOT_TRY(open_device(options.device_index, device));
  INGOT_TRY(check_fit(view, device));
  INGOT_TRY(engine.emplace<CudaEngine>(*options.allocator, device, *options.allocator));
  const Status status = static_cast<CudaEngine&>(*engine).load(view);
  if (!status.ok()) engine.reset();
  return status;
}

}  // namespace ingot::cuda
