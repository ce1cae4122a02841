#include "backends/cpu/run/kernel.h"

#include "backends/cpu/run/memory.h"

namespace ingot::cpu {

bool KernelSetup::is_constant(int input) const {
  const TensorId tensor = step.inputs()[input];
  return plan.storage(tensor) == Storage::kConstant && plan.is_static(tensor);
}

Status KernelSetup::packed_weight(int input, uint64_t format, size_t bytes, void*& memory,
                                  bool& is_new) const {
  weights.packed_inputs |= uint64_t{1} << input;
  return weights.find_or_add(typical.input(input), format, bytes, memory, is_new);
}

Status Scratch::reserve(size_t bytes_per_thread, size_t shared_bytes) {
  if (bytes_per_thread > SIZE_MAX / 4 / thread_count_ || shared_bytes > SIZE_MAX / 4) {
    return fail(INGOT_OUT_OF_MEMORY, "out of memory: a step needs more than can be addressed");
  }
  thread_pitch_ = aligned_size(bytes_per_thread);
  const size_t bytes = thread_pitch_ * thread_count_ + shared_bytes;
  if (bytes <= memory_.size()) return {};
  return memory_.allocate(*allocator_, bytes, kBufferAlignment);
}

Status malformed_step() {
  return fail(INGOT_BAD_FILE, "its operands or attributes do not suit its kernel");
}

}  // namespace ingot::cpu
