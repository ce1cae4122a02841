#include "runtime/session_memory.h"

#include "format/metadata.h"

namespace ingot {
namespace {

// Fills `data` with copies of its first `filled` bytes.
Status repeat(Executor& executor, std::byte* data, size_t filled, size_t total) {
  while (filled < total) {
    const size_t count = filled < total - filled ? filled : total - filled;
    TensorView from = {data, DType::kUInt8, 1, {static_cast<int64_t>(count)}, {1}};
    TensorView to = from;
    to.data = data + filled;
    INGOT_TRY(executor.copy(from, to));
    filled += count;
  }
  return {};
}

}  // namespace

SessionMemory::~SessionMemory() {
  for (DeviceBuffer& buffer : buffers_) release(buffer);
}

Status SessionMemory::create(const Model& model, Executor& executor, size_t stages, size_t inputs,
                             size_t outputs) {
  model_ = &model;
  executor_ = &executor;
  first_state_ = stages;
  first_input_ = first_state_ + model.engine_table().states()->size();
  first_output_ = first_input_ + inputs;
  INGOT_TRY(buffers_.allocate(model.allocator(), first_output_ + outputs));
  INGOT_TRY(reset_states());
  allocations_ = 0;
  for (DeviceBuffer& buffer : buffers_) buffer.allocation = 0;
  return {};
}

Status SessionMemory::reset_states() {
  size_t index = first_state_;
  for (const fb::State* state : *model_->engine_table().states()) {
    const format::Bytes initial = model_->section(state->section());
    DeviceBuffer& buffer = buffers_[index++];
    INGOT_TRY(reserve(buffer, state->bytes()));
    if (initial.empty()) continue;
    INGOT_TRY(executor_->upload(initial.data(), buffer.data, initial.size()));
    INGOT_TRY(repeat(*executor_, buffer.data, initial.size(), state->bytes()));
  }
  return {};
}

Status SessionMemory::allocate(size_t bytes, DeviceBuffer& buffer) {
  const uint64_t spare = spare_bytes();
  if (bytes > spare || executor_->stats().own_bytes > spare - bytes) return over_memory_limit();
  void* memory = nullptr;
  INGOT_TRY(executor_->allocate(bytes, &memory));
  buffer = {static_cast<std::byte*>(memory), bytes, ++allocations_};
  total_bytes_ += bytes;
  return {};
}

void SessionMemory::release(DeviceBuffer& buffer) {
  if (buffer.data != nullptr) executor_->release(buffer.data);
  total_bytes_ -= buffer.capacity;
  buffer = {};
}

void SessionMemory::release_since(uint64_t allocations) {
  ++epoch_;
  for (DeviceBuffer& buffer : buffers_) {
    if (buffer.allocation > allocations) release(buffer);
  }
}

Status SessionMemory::reserve(DeviceBuffer& buffer, size_t bytes) {
  if (buffer.data != nullptr && bytes <= buffer.capacity) return {};
  // A size that creeps up, as a sequence's length does, should not allocate at every call. Under a
  // limit, room to spare in one buffer could be what another lacks.
  const size_t roomy = limit_ == UINT64_MAX ? buffer.capacity + buffer.capacity / 2 : 0;
  release(buffer);
  if (roomy > bytes && allocate(roomy, buffer).ok()) return {};
  return allocate(bytes > kBufferAlignment ? bytes : kBufferAlignment, buffer);
}

Status SessionMemory::reserve_arena(uint32_t stage, size_t bytes) {
  if (bytes <= buffers_[stage].capacity) return {};
  ++epoch_;
  return reserve(buffers_[stage], bytes);
}

bool SessionMemory::is_in_an_output(const void* address) const {
  for (size_t index = first_output_; index < buffers_.size(); ++index) {
    const auto start = reinterpret_cast<uintptr_t>(buffers_[index].data);
    if (reinterpret_cast<uintptr_t>(address) - start < buffers_[index].capacity) return true;
  }
  return false;
}

}  // namespace ingot
