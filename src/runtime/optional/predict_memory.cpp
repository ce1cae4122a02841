// Works out a call's memory from the plan's size program alone.
#include <algorithm>

#include "format/metadata.h"
#include "format/size_fn.h"
#include "runtime/c_api.h"

namespace ingot {
namespace {

using format::items;

Status add_bytes(int64_t bytes, uint64_t& total) {
  if (bytes >= 0 && !__builtin_add_overflow(total, bytes, &total)) return {};
  return fail(INGOT_BAD_INPUT, "the inputs are too large: a size overflows 64 bits");
}

Status count_weights(const Model& model, const fb::Plan& plan, uint64_t& total) {
  Array<bool> is_read;
  INGOT_TRY(is_read.allocate(model.allocator(), model.section_count()));
  std::fill(is_read.begin(), is_read.end(), false);
  for (const fb::Tensor* tensor : *plan.tensors()) {
    if (static_cast<Storage>(tensor->storage()) != Storage::kConstant) continue;
    if (!std::exchange(is_read[tensor->buffer()], true))
      total += model.section(tensor->buffer()).size();
  }
  return {};
}

Status count_session(const Model& model, const Binding& binding, ingot_memory_info& info) {
  const fb::Plan& plan = binding.plan();
  Array<int64_t> sizes;
  INGOT_TRY(sizes.allocate(model.allocator(), plan.sizes()->size()));
  std::copy_n(binding.sizes(), sizes.size(), sizes.data());
  // The symbols of the later stages keep their typical values.
  for (const fb::Stage* stage : *plan.stages()) {
    for (const fb::SizeInstr& instr : items(stage->program())) {
      int64_t& result = sizes[instr.result()];
      if (!format::apply(static_cast<format::SizeFn>(instr.fn()), sizes[instr.left()],
                         sizes[instr.right()], result)) {
        return add_bytes(-1, info.arena_bytes);
      }
    }
    INGOT_TRY(add_bytes(std::max<int64_t>(sizes[stage->arena_bytes()], 0), info.arena_bytes));
  }
  for (const fb::Port* port : *plan.outputs()) {
    TensorView view;
    format::read_layout(*plan.tensors()->Get(port->tensor()), sizes.data(), view);
    INGOT_TRY(add_bytes(format::bytes_reached(view, 0), info.output_bytes));
  }
  for (const fb::State* state : *model.engine_table().states()) {
    INGOT_TRY(add_bytes(static_cast<int64_t>(state->bytes()), info.state_bytes));
  }
  info.is_data_dependent = plan.stages()->size() > 1 ? 1 : 0;
  return {};
}

Status predict(const Model& model, size_t method, Session::Inputs inputs, ingot_memory_info& info) {
  INGOT_TRY(check_method(model, method));
  Status status;
  for (const uint32_t plan : items(model.engine_table().methods()->Get(method)->plans())) {
    Binding binding;
    INGOT_TRY(binding.create(model, plan));
    if (const size_t count = binding.plan().inputs()->size(); count != inputs.size()) {
      return fail(INGOT_INVALID_ARGUMENT, "expected %zu inputs, got %zu", count, inputs.size());
    }
    status = binding.measure_inputs(inputs);
    if (!status.ok()) continue;
    INGOT_TRY(count_weights(model, binding.plan(), info.weight_bytes));
    return count_session(model, binding, info);
  }
  return status;
}

}  // namespace
}  // namespace ingot

ingot_status ingot_model_predict_memory(const ingot_model* model, size_t method,
                                        const ingot_tensor* inputs, size_t input_count,
                                        ingot_memory_info* info) {
  INGOT_REQUIRE(model != nullptr && info != nullptr);
  INGOT_REQUIRE(inputs != nullptr || input_count == 0);
  ingot_memory_info all = {};
  INGOT_C_TRY(ingot::predict(*ingot::from_c(model), method, {inputs, input_count}, all));
  ingot::write_result(all, info);
  return nullptr;
}
