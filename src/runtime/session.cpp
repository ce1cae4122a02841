#include "runtime/session.h"

#include <algorithm>

#include "format/metadata.h"
#include "runtime/call.h"
#include "runtime/layout.h"
#include "runtime/text.h"

namespace ingot {
namespace {

using format::items;

// The most that any plan of an engine has.
struct Needs {
  size_t stages = 0;
  size_t inputs = 0;
  size_t outputs = 0;
  size_t host_inputs = 0;
  size_t host_sizes = 0;
};

Needs needs_of(const Model& model) {
  Needs needs;
  for (const fb::Plan* plan : *model.engine_table().plans()) {
    needs.stages = std::max<size_t>(needs.stages, plan->stages()->size());
    needs.inputs = std::max<size_t>(needs.inputs, plan->inputs()->size());
    needs.outputs = std::max<size_t>(needs.outputs, plan->outputs()->size());
    for (const fb::Step* step : *plan->steps()) {
      if (step->kind() != fb::StepKind::HostCall) continue;
      const StepView view(&model, step);
      needs.host_inputs = std::max(needs.host_inputs, view.inputs().size());
      needs.host_sizes = std::max(needs.host_sizes, view.attributes().sizes("sizes").size());
    }
  }
  return needs;
}

Status check_count(const fb::Method& method, const char* role,
                   const flatbuffers::Vector<flatbuffers::Offset<fb::Port>>& ports, size_t count) {
  if (count == ports.size()) return {};
  Text names;
  for (const fb::Port* port : ports) {
    names.add("%s%s", names.empty() ? "" : ", ", port->name()->c_str());
  }
  return fail(INGOT_INVALID_ARGUMENT, "method '%s': expected %zu %s%s (%s), got %zu",
              method.name()->c_str(), static_cast<size_t>(ports.size()), role,
              ports.size() == 1 ? "" : "s", names.c_str(), count);
}

void describe_output(const Binding& binding, const fb::Port& port, ingot_device device,
                     ingot_tensor& output) {
  TensorView view;
  format::read_layout(*binding.plan().tensors()->Get(port.tensor()), binding.sizes(), view);
  for (int axis = 0; axis < view.rank && port.data_dependent_axes() != 0; ++axis) {
    if ((port.data_dependent_axes() >> axis & 1U) != 0) view.shape[axis] = -1;
    view.strides[axis] = 0;
  }
  describe(view, device, output);
}

int64_t bytes_moved(const Binding& binding, const fb::Step& step) {
  int64_t total = 0;
  for (const auto operands : {items(step.inputs()), items(step.outputs())}) {
    for (const TensorId id : operands) {
      if (!binding.is_entered(id)) continue;
      const TensorView& view = binding.tensor(id);
      // A broadcast tensor takes less memory than its elements, and a sliced one spans more.
      total +=
          std::min(format::bytes_reached(view, 0) / size_of(view.dtype), view.element_count()) *
          size_of(view.dtype);
    }
  }
  return total;
}

}  // namespace

Status Claim::status() const {
  if (is_held_) return {};
  return fail(INGOT_INVALID_ARGUMENT,
              "the session is already in a call; give each thread a session of its own");
}

Status check_method(const Model& model, size_t method) {
  const size_t count = model.engine_table().methods()->size();
  if (method < count) return {};
  return fail(INGOT_INVALID_ARGUMENT, "method: expected an index below %zu, got %zu", count,
              method);
}

Status Session::create(Model& model, bool deferred_checks, SessionPtr& session,
                       uint64_t memory_limit) {
  if (model.engine() == nullptr) {
    return fail(INGOT_INVALID_ARGUMENT,
                "the model can only be inspected and saved: it was built for targets that this "
                "host lacks, or loaded with the device \"none\"");
  }
  const ingot_allocator& allocator = model.allocator();
  void* memory = allocator.allocate(allocator.user, sizeof(Session), alignof(Session));
  if (memory == nullptr)
    return fail(INGOT_OUT_OF_MEMORY, "out of memory: could not make a session");
  session.reset(new (memory) Session(model));
  if (memory_limit != 0) session->memory_.set_limit(memory_limit);
  return session->prepare(deferred_checks);
}

void ReleaseSession::operator()(Session* session) const {
  const ModelPtr model = session->model_->share();  // its allocator is needed to the end
  session->~Session();
  model->allocator().release(model->allocator().user, session);
}

Status Session::prepare(bool deferred_checks) {
  const ingot_allocator& allocator = model_->allocator();
  const Needs needs = needs_of(*model_);
  INGOT_TRY(model_->engine()->create_executor(deferred_checks, executor_));
  INGOT_TRY(memory_.create(*model_, *executor_, needs.stages, needs.inputs, needs.outputs));
  INGOT_TRY(bindings_.allocate(allocator, model_->engine_table().plans()->size()));
  for (uint32_t plan = 0; plan < bindings_.size(); ++plan) {
    INGOT_TRY(bindings_[plan].create(*model_, plan));
  }
  INGOT_TRY(input_addresses_.allocate(allocator, needs.inputs));
  INGOT_TRY(output_addresses_.allocate(allocator, needs.outputs));
  INGOT_TRY(host_inputs_.allocate(allocator, needs.host_inputs));
  return host_sizes_.allocate(allocator, needs.host_sizes);
}

Status Session::choose_variant(size_t method, Inputs inputs, size_t output_count,
                               Binding*& chosen) {
  INGOT_TRY(check_method(*model_, method));
  const fb::Method& table = *model_->engine_table().methods()->Get(method);
  const auto plans = items(table.plans());
  chosen = &bindings_[plans[0]];
  INGOT_TRY(check_count(table, "input", *chosen->plan().inputs(), inputs.size()));
  INGOT_TRY(check_count(table, "output", *chosen->plan().outputs(), output_count));
  if (plans.size() == 1) return chosen->measure_inputs(inputs);

  Text reasons;
  for (size_t variant = 0; variant < plans.size(); ++variant) {
    chosen = &bindings_[plans[variant]];
    const Status status = chosen->measure_inputs(inputs);
    if (status.ok()) return status;
    reasons.add("\n  %zu. %s", variant + 1, status.message());
  }
  return fail(INGOT_BAD_INPUT, "the inputs suit no variant of method '%s':%s",
              table.name()->c_str(), reasons.c_str());
}

Status Session::reset() {
  const Claim claim(is_busy_);
  INGOT_TRY(claim.status());
  return memory_.reset_states();
}

Status Session::output_shapes(size_t method, Inputs inputs, Outputs outputs) {
  const Claim claim(is_busy_);
  INGOT_TRY(claim.status());
  Binding* binding = nullptr;
  INGOT_TRY(choose_variant(method, inputs, outputs.size(), binding));
  for (uint32_t index = 0; index < outputs.size(); ++index) {
    describe_output(*binding, *binding->plan().outputs()->Get(index), model_->device(),
                    outputs[index]);
  }
  return {};
}

Status Session::run(size_t method, Inputs inputs, Outputs outputs, void* stream) {
  const Claim claim(is_busy_);
  INGOT_TRY(claim.status());
  Binding* binding = nullptr;
  INGOT_TRY(choose_variant(method, inputs, outputs.size(), binding));
  return Call(*this, *binding, inputs, outputs, stream).run();
}

Status Session::profile(size_t method, Inputs inputs, void* stream, StepReport report, void* user) {
  const Claim claim(is_busy_);
  INGOT_TRY(claim.status());
  INGOT_TRY(check_method(*model_, method));
  const uint32_t first_plan = model_->engine_table().methods()->Get(method)->plans()->Get(0);
  Array<ingot_tensor> outputs;
  INGOT_TRY(outputs.allocate(model_->allocator(), bindings_[first_plan].plan().outputs()->size()));
  for (ingot_tensor& output : outputs) output.data = nullptr;

  Binding* binding = nullptr;
  INGOT_TRY(choose_variant(method, inputs, outputs.size(), binding));
  const auto& steps = *binding->plan().steps();
  Array<double> seconds;
  INGOT_TRY(seconds.allocate(model_->allocator(), steps.size()));
  std::fill(seconds.begin(), seconds.end(), 0.0);
  INGOT_TRY(
      Call(*this, *binding, inputs, {outputs.data(), outputs.size()}, stream).run(seconds.data()));

  for (uint32_t index = 0; index < steps.size(); ++index) {
    const fb::Step& step = *steps.Get(index);
    const ingot_step_time time = {step.kernel()->c_str(),         step.label()->c_str(),
                                  step.module_path()->c_str(),    seconds[index],
                                  binding->sizes()[step.flops()], bytes_moved(*binding, step)};
    report(user, &time);
  }
  return {};
}

ingot_session_stats Session::stats() const {
  const ExecutorStats device = executor_->stats();
  return {sizeof(ingot_session_stats),
          model_->engine()->weight_bytes(),
          memory_.total_bytes() + device.own_bytes,
          hidden_copies_ - uncounted_.hidden_copies,
          memory_.allocations() - uncounted_.allocations,
          device.synchronizations - uncounted_.synchronizations,
          device.graph_misses - uncounted_.graph_misses};
}

}  // namespace ingot
