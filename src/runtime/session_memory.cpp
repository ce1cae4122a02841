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
  for (const DeviceBuffer& buffer : buffers_) {
    if (buffer.data != nullptr) executor_->release(buffer.data);
  }
}

Status SessionMemory::create(const Model& model, Executor& executor, size_t stages, size_t inputs,
                             size_t outputs) {
  model_ = &model;
  executor_ = &executor;
  first_state_ = stages;
  first_input_ = first_state_ + model.engine_table().states()->size();
  first_output_ = first_input_ + inputs;
  INGOT_TRY(buffers_.allocate(model.allocator(), first_output_ + outputs));
  return reset_states();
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

Status SessionMemory::reserve(DeviceBuffer& buffer, size_t bytes) {
  if (buffer.data != nullptr && bytes <= buffer.capacity) return {};
  // A size that creeps up, as a sequence's length does, should not allocate at every call.
  const size_t roomy = buffer.capacity + buffer.capacity / 2;
  if (buffer.data != nullptr) executor_->release(buffer.data);
  buffer = {};

  void* memory = nullptr;
  size_t capacity = roomy;
  if (roomy <= bytes || !executor_->allocate(roomy, &memory).ok()) {
    capacity = bytes > kBufferAlignment ? bytes : kBufferAlignment;
    INGOT_TRY(executor_->allocate(capacity, &memory));
  }
  buffer = {static_cast<std::byte*>(memory), capacity};
  return {};
}

Status SessionMemory::reserve_arena(uint32_t stage, size_t bytes) {
  if (bytes <= buffers_[stage].capacity) return {};
  ++epoch_;
  return reserve(buffers_[stage], bytes);
}

uint64_t SessionMemory::total_bytes() const {
  uint64_t total = 0;
  for (const DeviceBuffer& buffer : buffers_) total += buffer.capacity;
  return total;
}

bool SessionMemory::is_in_an_output(const void* address) const {
  for (size_t index = first_output_; index < buffers_.size(); ++index) {
    const auto start = reinterpret_cast<uintptr_t>(buffers_[index].data);
    if (reinterpret_cast<uintptr_t>(address) - start < buffers_[index].capacity) return true;
  }
  return false;
}

}  // namespace ingot
