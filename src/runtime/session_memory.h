// The device memory that a session owns. It grows on demand, and only a failed call gives any back.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/model.h"

namespace ingot {

struct DeviceBuffer {
  std::byte* data = nullptr;
  size_t capacity = 0;
  uint64_t allocation = 0;  // what `allocations()` became with it
};

class SessionMemory {
 public:
  SessionMemory() = default;
  SessionMemory(const SessionMemory&) = delete;
  SessionMemory& operator=(const SessionMemory&) = delete;
  ~SessionMemory();

  // The counts are the most that any plan has. `model` and `executor` outlive this object.
  Status create(const Model& model, Executor& executor, size_t stages, size_t inputs,
                size_t outputs);
  Status reset_states();
  // On the buffers and the executor's own memory together.
  void set_limit(uint64_t bytes) { limit_ = bytes; }

  // Growing a buffer loses its contents.
  Status reserve(DeviceBuffer& buffer, size_t bytes);
  Status reserve_arena(uint32_t stage, size_t bytes);
  // Frees what has grown since `allocations()` gave this count.
  void release_since(uint64_t allocations);
  uint64_t epoch() const { return epoch_; }  // changes whenever an arena moves
  uint64_t total_bytes() const { return total_bytes_; }
  uint64_t spare_bytes() const { return limit_ - total_bytes_; }
  uint64_t allocations() const { return allocations_; }

  const DeviceBuffer& arena(uint32_t stage) const { return buffers_[stage]; }
  const DeviceBuffer& state(uint32_t index) const { return buffers_[first_state_ + index]; }
  // Stand-ins for tensors that the caller did not give, or that a plan cannot use where they are.
  DeviceBuffer& input(uint32_t index) const { return buffers_[first_input_ + index]; }
  DeviceBuffer& output(uint32_t index) const { return buffers_[first_output_ + index]; }
  bool is_in_an_output(const void* address) const;

 private:
  Status allocate(size_t bytes, DeviceBuffer& buffer);
  void release(DeviceBuffer& buffer);

  const Model* model_ = nullptr;
  Executor* executor_ = nullptr;
  Array<DeviceBuffer> buffers_;  // arenas, states, inputs, outputs
  size_t first_state_ = 0;
  size_t first_input_ = 0;
  size_t first_output_ = 0;
  uint64_t epoch_ = 0;
  uint64_t limit_ = UINT64_MAX;
  uint64_t total_bytes_ = 0;
  uint64_t allocations_ = 0;  // since the states were made
};

}  // namespace ingot
