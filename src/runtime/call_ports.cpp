// Call: the caller's tensors. The plan uses each where it is if it can, and otherwise a copy.
#include "format/metadata.h"
#include "runtime/call.h"
#include "runtime/layout.h"
#include "runtime/text.h"

namespace ingot {
namespace {

bool is_aligned(const void* address, size_t alignment) {
  return (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0;
}

// Gives each element an axis of its bytes.
void view_as_bytes(TensorView& view) {
  const int width = size_of(view.dtype);
  for (int axis = 0; axis < view.rank; ++axis) view.strides[axis] *= width;
  view.shape[view.rank] = width;
  view.strides[view.rank++] = 1;
  view.dtype = DType::kUInt8;
}

Status check_writable(const char* role, const char* name, const ingot_tensor& tensor) {
  if (!repeats_elements(tensor)) return {};
  return fail(INGOT_BAD_INPUT,
              "%s '%s': the model writes to it, so expected distinct elements, got a stride of 0",
              role, name);
}

}  // namespace

Status Call::copy(TensorView from, TensorView to) {
  if (from.element_count() == 0) return {};
  const int width = size_of(from.dtype);
  if (!is_aligned(from.data, width) || !is_aligned(to.data, width)) {
    if (from.rank == kMaxRank) {
      return fail(INGOT_BAD_INPUT, "a tensor of rank %d must be aligned to its elements", kMaxRank);
    }
    view_as_bytes(from);
    view_as_bytes(to);
  }
  return executor_.copy(from, to);
}

Status Call::check_tensor(const char* role, const char* name, const ingot_tensor& tensor) const {
  const ingot_device device = session_.model_->device();
  if (tensor.device.kind != device.kind ||
      (device.kind != INGOT_CPU && tensor.device.index != device.index)) {
    Text text;
    text.add_device(device).add(", got one on ").add_device(tensor.device);
    return fail(INGOT_BAD_INPUT, "%s '%s': expected a tensor on %s", role, name, text.c_str());
  }
  if (tensor.data != nullptr || is_empty(tensor)) return {};
  return fail(INGOT_BAD_INPUT, "%s '%s': expected data, got a null pointer", role, name);
}

Status Call::check_inputs() const {
  const auto& ports = *binding_.plan().inputs();
  for (uint32_t index = 0; index < ports.size(); ++index) {
    const char* name = ports.Get(index)->name()->c_str();
    INGOT_TRY(check_tensor("input", name, inputs_[index]));
    if (!ports.Get(index)->is_mutated()) continue;
    if (session_.memory_.is_in_an_output(inputs_[index].data)) {
      return fail(INGOT_BAD_INPUT,
                  "input '%s': the model writes to it, so expected memory of the caller's, got an "
                  "output that lies in the session",
                  name);
    }
    INGOT_TRY(check_writable("input", name, inputs_[index]));
    // PyTorch would let the other input see the writes, and no copy can give that result.
    for (uint32_t other = 0; other < ports.size(); ++other) {
      if (other == index || !may_overlap(inputs_[index], inputs_[other])) continue;
      return fail(INGOT_BAD_INPUT,
                  "input '%s': the model writes to it, so expected memory of its own, but it "
                  "overlaps input '%s'",
                  name, ports.Get(other)->name()->c_str());
    }
  }
  return {};
}

bool Call::can_use_in_place(const ingot_tensor& tensor, const TensorView& view) const {
  const size_t alignment =
      tensor.device.kind == INGOT_CPU ? size_of(view.dtype) : kExternalAlignment;
  return is_empty(tensor) || (has_strides(tensor, view) && is_aligned(tensor.data, alignment));
}

Status Call::attach_inputs() {
  SessionMemory& memory = session_.memory_;
  const auto& ports = *binding_.plan().inputs();
  for (uint32_t index = 0; index < ports.size(); ++index) {
    const ingot_tensor& input = inputs_[index];
    const TensorView& view = binding_.tensor(ports.Get(index)->tensor());
    session_.input_addresses_[index] = input.data;
    // The last call's output, fed back in, is in memory that this call may move or overwrite.
    if (can_use_in_place(input, view) && !memory.is_in_an_output(input.data)) continue;

    INGOT_TRY(memory.reserve(memory.input(index), format::bytes_reached(view, 0)));
    TensorView staged = view;
    staged.data = session_.input_addresses_[index] = memory.input(index).data;
    INGOT_TRY(copy(to_view(input), staged));
    ++session_.hidden_copies_;
  }
  return {};
}

// An output that the last call filled in, and that the caller has left so, counts as not given.
bool Call::is_callers(uint32_t output) const {
  const void* data = outputs_[output].data;
  return data != nullptr && data != session_.memory_.output(output).data;
}

bool Call::overlaps_an_input(const ingot_tensor& output) const {
  const Extent extent = extent_of(output);
  for (const ingot_tensor& input : inputs_) {
    if (extent.meets(extent_of(input))) return true;
  }
  return false;
}

// Compares a caller's buffer with the others whose shapes have been checked.
Status Call::check_apart(uint32_t output) const {
  const auto& ports = *binding_.plan().outputs();
  const uint32_t stage = binding_.stage_of(ports.Get(output)->tensor());
  for (uint32_t other = 0; other < ports.size(); ++other) {
    const uint32_t other_stage = binding_.stage_of(ports.Get(other)->tensor());
    const bool is_checked =
        other_stage == stage
            ? other < output
            : binding_.is_entered(ports.Get(other)->tensor()) && other_stage < stage;
    if (!is_checked || !is_callers(other) || !may_overlap(outputs_[output], outputs_[other]))
      continue;
    return fail(INGOT_BAD_INPUT, "output '%s': expected memory of its own, but it overlaps '%s'",
                ports.Get(output)->name()->c_str(), ports.Get(other)->name()->c_str());
  }
  return {};
}

Status Call::attach_output(uint32_t index) {
  const fb::Port& port = *binding_.plan().outputs()->Get(index);
  const TensorView& view = binding_.tensor(port.tensor());
  ingot_tensor& output = outputs_[index];
  if (is_callers(index)) {
    const char* name = port.name()->c_str();
    if (!has_type(output, view)) {
      Text text;
      text.add_type(static_cast<int>(view.dtype), view.rank, view.shape);
      text.add(", got ").add_type(output);
      return fail(INGOT_BAD_INPUT, "output '%s': expected a buffer of %s", name, text.c_str());
    }
    INGOT_TRY(check_tensor("output", name, output));
    INGOT_TRY(check_writable("output", name, output));
    INGOT_TRY(check_apart(index));
    if (can_use_in_place(output, view) && !overlaps_an_input(output)) {
      session_.output_addresses_[index] = output.data;
      return {};
    }
  } else {
    output.data = nullptr;
  }
  DeviceBuffer& buffer = session_.memory_.output(index);
  INGOT_TRY(session_.memory_.reserve(buffer, format::bytes_reached(view, 0)));
  session_.output_addresses_[index] = buffer.data;
  return {};
}

Status Call::hand_back() {
  const fb::Plan& plan = binding_.plan();
  for (uint32_t index = 0; index < inputs_.size(); ++index) {
    const fb::Port& port = *plan.inputs()->Get(index);
    if (!port.is_mutated() || session_.input_addresses_[index] == inputs_[index].data) continue;
    INGOT_TRY(copy(binding_.tensor(port.tensor()), to_view(inputs_[index])));
  }
  for (uint32_t index = 0; index < outputs_.size(); ++index) {
    const TensorId id = plan.outputs()->Get(index)->tensor();
    if (!binding_.is_entered(id)) return unknown_size();
    ingot_tensor& output = outputs_[index];
    if (output.data == nullptr) {
      describe(binding_.tensor(id), session_.model_->device(), output);
    } else if (output.data != session_.output_addresses_[index]) {
      INGOT_TRY(copy(binding_.tensor(id), to_view(output)));
      ++session_.hidden_copies_;
    }
  }
  return {};
}

}  // namespace ingot
