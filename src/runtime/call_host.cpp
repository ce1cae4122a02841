// Call: operators that the host runs.
#include "format/metadata.h"
#include "runtime/call.h"
#include "runtime/layout.h"
#include "runtime/text.h"

namespace ingot {
namespace {

Status wrong_result(size_t index, const TensorView& expected, const ingot_tensor& result) {
  Text text;
  text.add_type(static_cast<int>(expected.dtype), expected.rank, expected.shape);
  text.add(", got ").add_type(result);
  return fail(INGOT_HOST_CALL_FAILED, "result %zu: expected %s", index, text.c_str());
}

}  // namespace

// The handler sees only the base, and `deliver` finds the rest from it.
struct Call::HostCall : ingot_host_call {
  Call* call = nullptr;
  const fb::Step* step = nullptr;
  bool is_delivered = false;
  // Kept here, since the handler may ignore a failure or call into the library again.
  ingot_code code = INGOT_HOST_CALL_FAILED;
  Text failure;

  static ingot_status receive(const ingot_host_call* base, const ingot_tensor* results) {
    auto& self = *static_cast<HostCall*>(const_cast<ingot_host_call*>(base));
    const Status status = self.is_delivered
                              ? fail(INGOT_HOST_CALL_FAILED, "its results were delivered twice")
                              : self.call->take_results(*self.step, results);
    self.is_delivered = true;
    if (!status.ok() && self.failure.empty()) {
      self.code = status.code();
      self.failure.add("%s", status.message());
    }
    return status.to_c();
  }
};

Status Call::take_results(const fb::Step& step, const ingot_tensor* results) {
  const auto outputs = format::items(step.outputs());
  if (results == nullptr && !outputs.empty()) {
    return fail(INGOT_HOST_CALL_FAILED, "expected results, got a null pointer");
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    const fb::Tensor& tensor = *binding_.plan().tensors()->Get(outputs[index]);
    if (results[index].rank == static_cast<int>(tensor.shape()->size())) continue;
    TensorView expected;
    format::read_layout(tensor, binding_.sizes(), expected);
    return wrong_result(index, expected, results[index]);
  }
  if (step.stage() != 0) {
    INGOT_TRY(binding_.measure_results(step.stage(), results));
    INGOT_TRY(enter(step.stage()));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!binding_.is_entered(outputs[index])) return unknown_size();
    const TensorView& view = binding_.tensor(outputs[index]);
    if (!has_type(results[index], view)) return wrong_result(index, view, results[index]);
    INGOT_TRY(check_tensor("a result of", step.label()->c_str(), results[index]));
    INGOT_TRY(copy(to_view(results[index]), view));
  }
  return {};
}

Status Call::call_host(const fb::Step& step) {
  const Model& model = *session_.model_;
  const StepView view(&model, &step);
  const auto inputs = view.inputs();
  const auto sizes = view.attributes().sizes("sizes");
  for (size_t index = 0; index < inputs.size(); ++index) {
    describe(binding_.tensor(inputs[index]), model.device(), session_.host_inputs_[index]);
  }
  for (size_t index = 0; index < sizes.size(); ++index) {
    session_.host_sizes_[index] = binding_.sizes()[sizes[index]];
  }

  HostCall host = {{.name = model.engine_table().host_operators()->Get(step.target())->c_str(),
                    .arguments = view.attributes().text("arguments"),
                    .inputs = session_.host_inputs_.data(),
                    .input_count = inputs.size(),
                    .sizes = session_.host_sizes_.data(),
                    .size_count = sizes.size(),
                    .output_count = view.outputs().size(),
                    .stream = stream_,
                    .deliver = HostCall::receive},
                   this,
                   &step};
  const ingot_host_handler& handler = model.handler(step.target());
  const char* message = handler.run(handler.user, &host);
  if (!host.failure.empty()) message = host.failure.c_str();
  if (message == nullptr && !host.is_delivered && host.output_count > 0) {
    message = "its handler delivered no results";
  }
  if (message == nullptr) return {};
  return fail(host.code, "the host operator %s%s%s failed: %s", host.name,
              step.module_path()->size() > 0 ? " in " : "", step.module_path()->c_str(), message);
}

}  // namespace ingot
