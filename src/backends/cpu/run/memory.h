// Large blocks of memory: arenas and packed weights.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/allocator.h"
#include "base/tensor_view.h"

namespace ingot::cpu {

// Asks for huge pages where the block is big enough, which saves faults and misses in the TLB.
// The block goes back through the allocator's `release`.
Status allocate_block(const ingot_allocator& allocator, size_t bytes, void*& memory);

// An engine's rearranged copies of its weights.
class WeightStore {
 public:
  explicit WeightStore(const ingot_allocator& allocator) : allocator_(&allocator) {}
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

  // As KernelSetup::packed_weight.
  Status find_or_add(const TensorView& source, uint64_t format, size_t bytes, void*& memory,
                     bool& is_new);
  uint64_t byte_count() const { return byte_count_; }

  // A bit for each input that the step being prepared has packed.
  uint64_t packed_inputs = 0;

 private:
  struct Chunk;
  struct Entry;

  Status take(size_t bytes, std::byte*& memory);

  const ingot_allocator* allocator_;
  Chunk* newest_chunk_ = nullptr;
  Entry* newest_entry_ = nullptr;
  std::byte* unused_ = nullptr;  // the rest of the newest chunk
  size_t unused_bytes_ = 0;
  uint64_t byte_count_ = 0;
};

constexpr size_t aligned_size(size_t bytes) {
  return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

}  // namespace ingot::cpu
