// Call: the plan's interpreter.
#include "runtime/call.h"

#include "base/clock.h"
#include "format/metadata.h"

namespace ingot {
namespace {

using format::items;

}  // namespace

Status Call::run(double* step_seconds) {
  step_seconds_ = step_seconds;
  INGOT_TRY(check_inputs());
  INGOT_TRY(executor_.begin_call(stream_));
  const uint64_t allocations = session_.memory_.allocations();
  const Status status = run_on_device();
  // What this call grew could be what a smaller one lacks.
  if (!status.ok() && status.code() == INGOT_OUT_OF_MEMORY) {
    session_.memory_.release_since(allocations);
    executor_.release_scratch();
  }
  // The error word comes first: a kernel that met a bad index carried on with a made-up value,
  // which may be what made a later step fail.
  INGOT_TRY(executor_.end_call());
  return status;
}

Status Call::run_on_device() {
  INGOT_TRY(binding_.place(0, session_.memory_));
  INGOT_TRY(attach_inputs());
  INGOT_TRY(enter(0));
  INGOT_TRY(run_steps());
  return hand_back();
}

Status Call::enter(uint32_t stage) {
  INGOT_TRY(binding_.place(stage, session_.memory_));
  const auto& ports = *binding_.plan().outputs();
  for (uint32_t index = 0; index < ports.size(); ++index) {
    if (binding_.stage_of(ports.Get(index)->tensor()) == stage) INGOT_TRY(attach_output(index));
  }
  binding_.enter(stage, session_.input_addresses_.data(), session_.output_addresses_.data());
  return {};
}

// A jump can pass over the step that defines a size, and only a damaged plan then uses it.
Status Call::check_entered(uint32_t first_step, uint32_t end_step) const {
  if (binding_.plan().stages()->size() == 1) return {};
  for (uint32_t index = first_step; index < end_step; ++index) {
    const fb::Step& step = *binding_.plan().steps()->Get(index);
    bool is_entered = true;
    for (const TensorId id : items(step.inputs())) is_entered &= binding_.is_entered(id);
    if (step.kind() == fb::StepKind::Kernel) {
      for (const TensorId id : items(step.outputs())) is_entered &= binding_.is_entered(id);
    }
    if (!is_entered) return unknown_size();
  }
  return {};
}

Status Call::unknown_size() {
  return fail(INGOT_BAD_FILE, "the plan is damaged: it uses a tensor before its size is known");
}

Status Call::run_steps() {
  const auto& steps = *binding_.plan().steps();
  for (uint32_t next = 0; next < steps.size();) {
    const uint32_t first = next;
    next = binding_.region_end(first);
    if (next > first) {
      INGOT_TRY(check_entered(first, next));
      Frame frame = binding_.frame();
      frame.step_seconds = step_seconds_;
      frame.own_bytes_limit = session_.memory_.spare_bytes();
      frame.is_warm_up = session_.is_warming_up_;
      INGOT_TRY(executor_.run_region(frame, first, next));
      continue;
    }
    INGOT_TRY(check_entered(first, ++next));
    const int64_t start = step_seconds_ != nullptr ? nanoseconds_now() : 0;
    INGOT_TRY(run_own_step(*steps.Get(first), next));
    if (step_seconds_ != nullptr) {
      INGOT_TRY(executor_.synchronize());
      step_seconds_[first] += 1e-9 * static_cast<double>(nanoseconds_now() - start);
    }
  }
  return {};
}

Status Call::read_element(const fb::Step& step, void* element) {
  const TensorView& view = binding_.tensor(step.inputs()->Get(0));
  if (view.element_count() != 1 || view.data == nullptr) {
    return fail(INGOT_BAD_INPUT, "%s: expected a tensor of one element, got %lld",
                step.label()->c_str(), static_cast<long long>(view.element_count()));
  }
  return executor_.download(view.data, element, size_of(view.dtype));
}

Status Call::run_own_step(const fb::Step& step, uint32_t& next) {
  if (step.kind() == fb::StepKind::HostCall) return call_host(step);
  if (step.kind() == fb::StepKind::ReadSize) {
    int64_t value = 0;
    INGOT_TRY(read_element(step, &value));
    INGOT_TRY(binding_.measure_value(step.stage(), value));
    return enter(step.stage());
  }
  uint8_t condition = 0;
  if (step.kind() == fb::StepKind::JumpUnless) INGOT_TRY(read_element(step, &condition));
  if (condition == 0) next = step.target();
  return {};
}

}  // namespace ingot
