// Binding: from sizes to addresses.
#include "runtime/binding.h"

#include <algorithm>
#include <cstring>

#include "format/metadata.h"
#include "runtime/text.h"

namespace ingot {
namespace {

bool is_external(const fb::Tensor& tensor) {
  const auto storage = static_cast<Storage>(tensor.storage());
  return storage == Storage::kInput || storage == Storage::kOutput;
}

std::byte* writable(const void* address) {
  return static_cast<std::byte*>(const_cast<void*>(address));
}

void* first_element(std::byte* buffer, const TensorView& view, int64_t offset) {
  if (buffer == nullptr || view.element_count() == 0) return buffer;
  return buffer + offset * size_of(view.dtype);
}

}  // namespace

Status Binding::create(const Model& model, uint32_t plan) {
  model_ = &model;
  plan_ = model.engine_table().plans()->Get(plan);
  plan_index_ = plan;
  const ingot_allocator& allocator = model.allocator();
  const auto& tensors = *plan_->tensors();
  const auto& steps = *plan_->steps();
  size_t external_count = 0;
  for (const fb::Tensor* tensor : tensors) external_count += is_external(*tensor) ? 1 : 0;

  INGOT_TRY(sizes_.allocate(allocator, plan_->sizes()->size()));
  INGOT_TRY(tensors_.allocate(allocator, tensors.size()));
  INGOT_TRY(stages_.allocate(allocator, plan_->stages()->size()));
  INGOT_TRY(externals_.allocate(allocator, external_count));
  INGOT_TRY(region_ends_.allocate(allocator, steps.size()));

  std::memcpy(sizes_.data(), plan_->sizes()->data(), sizes_.size() * sizeof(int64_t));
  for (TensorId id = 0, found = 0; id < tensors.size(); ++id) {
    if (is_external(*tensors.Get(id))) externals_[found++] = id;
  }
  for (uint32_t step = steps.size(), end = step; step-- > 0;) {
    if (steps.Get(step)->kind() != fb::StepKind::Kernel) end = step;
    region_ends_[step] = end;
  }
  return {};
}

TensorId Binding::first_tensor(uint32_t stage) const {
  return stage == 0 ? 0 : plan_->stages()->Get(stage - 1)->tensors_end();
}

uint32_t Binding::stage_of(TensorId id) const {
  return plan_->tensors()->Get(id)->stage();
}

DeviceBuffer Binding::buffer_of(const fb::Tensor& tensor, const SessionMemory& memory) const {
  const uint32_t index = tensor.buffer();
  const auto storage = static_cast<Storage>(tensor.storage());
  if (storage == Storage::kState) return memory.state(index);
  if (storage == Storage::kConstant) {
    return {writable(model_->engine()->constant_address(index)), model_->section(index).size()};
  }
  if (storage == Storage::kArena) {
    const DeviceBuffer& arena = memory.arena(index);
    const auto start = static_cast<uint64_t>(sizes_[tensor.buffer_start()]);
    const auto bytes = static_cast<uint64_t>(sizes_[tensor.buffer_bytes()]);
    if (start % kBufferAlignment != 0 || start > arena.capacity) return {};
    if (bytes > arena.capacity - start) return {};
    return {arena.data + start, static_cast<size_t>(bytes)};
  }
  const auto& ports = storage == Storage::kInput ? *plan_->inputs() : *plan_->outputs();
  const int64_t bytes = format::bytes_reached(tensors_[ports.Get(index)->tensor()], 0);
  return {nullptr, static_cast<size_t>(std::max<int64_t>(bytes, 0))};
}

Status Binding::place_tensor(TensorId id, const SessionMemory& memory) {
  const fb::Tensor& tensor = *plan_->tensors()->Get(id);
  TensorView& view = tensors_[id];
  const DeviceBuffer buffer = buffer_of(tensor, memory);
  const int64_t offset = sizes_[tensor.offset()];
  const int64_t reached = format::bytes_reached(view, offset);
  if (reached < 0 || reached > buffer.capacity) {
    Text type;
    type.add_type(tensor.dtype(), view.rank, view.shape);
    return fail(INGOT_BAD_INPUT,
                "the model cannot run at these sizes: a tensor of %s does not fit in its buffer of "
                "%zu bytes",
                type.c_str(), buffer.capacity);
  }
  view.data = first_element(buffer.data, view, offset);
  return {};
}

Status Binding::place(uint32_t stage, SessionMemory& memory) {
  if (epoch_ != memory.epoch()) {
    for (StageState& state : stages_) state.progress = std::min(state.progress, Progress::kGuarded);
    epoch_ = memory.epoch();
  }
  if (stages_[stage].progress == Progress::kPlaced) return {};

  const int64_t arena_bytes = sizes_[plan_->stages()->Get(stage)->arena_bytes()];
  INGOT_TRY(memory.reserve_arena(stage, std::max<int64_t>(arena_bytes, 0)));
  if (epoch_ != memory.epoch()) {
    // Only this stage and later ones can point into the arena that moved.
    for (size_t later = stage; later < stages_.size(); ++later) {
      stages_[later].progress = std::min(stages_[later].progress, Progress::kGuarded);
    }
    epoch_ = memory.epoch();
  }

  const TensorId end = first_tensor(stage + 1);
  for (TensorId id = first_tensor(stage); id < end; ++id) {
    format::read_layout(*plan_->tensors()->Get(id), sizes_.data(), tensors_[id]);
  }
  for (TensorId id = first_tensor(stage); id < end; ++id) INGOT_TRY(place_tensor(id, memory));
  stages_[stage].progress = Progress::kPlaced;
  return {};
}

void Binding::enter(uint32_t stage, const void* const* inputs, const void* const* outputs) {
  if (stage == 0) {
    ++call_;
    known_symbols_ = 0;
  }
  stages_[stage].entered_in = call_;
  known_symbols_ = std::max(known_symbols_, first_symbol(stage + 1));

  const TensorId end = first_tensor(stage + 1);
  const TensorId* id = std::lower_bound(externals_.begin(), externals_.end(), first_tensor(stage));
  for (; id != externals_.end() && *id < end; ++id) {
    const fb::Tensor& tensor = *plan_->tensors()->Get(*id);
    const bool is_input = static_cast<Storage>(tensor.storage()) == Storage::kInput;
    std::byte* buffer = writable((is_input ? inputs : outputs)[tensor.buffer()]);
    tensors_[*id].data = first_element(buffer, tensors_[*id], sizes_[tensor.offset()]);
  }
}

bool Binding::is_entered(TensorId tensor) const {
  const StageState& state = stages_[stage_of(tensor)];
  return state.entered_in == call_ && state.progress == Progress::kPlaced;
}

Frame Binding::frame() const {
  return {plan_index_, tensors_.data(), sizes_.data(), {sizes_.data(), known_symbols_}, epoch_};
}

}  // namespace ingot
