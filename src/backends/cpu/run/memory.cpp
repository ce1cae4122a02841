#include "backends/cpu/run/memory.h"

#include <algorithm>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace ingot::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargestSharedChunk = size_t{64} << 20;

bool same_view(const TensorView& a, const TensorView& b) {
  return a.data == b.data && a.dtype == b.dtype && a.rank == b.rank &&
         std::equal(a.shape, a.shape + a.rank, b.shape) &&
         std::equal(a.strides, a.strides + a.rank, b.strides);
}

}  // namespace

Status allocate_block(const ingot_allocator& allocator, size_t bytes, void*& memory) {
  const bool is_huge = bytes >= kHugePage;
  memory = allocator.allocate(allocator.user, std::max<size_t>(bytes, 1),
                              is_huge ? kHugePage : kBufferAlignment);
  if (memory == nullptr) {
    return fail(INGOT_OUT_OF_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
  }
#if defined(MADV_HUGEPAGE)
  if (is_huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {};
}

// Each stands at the start of the memory that it describes.
struct WeightStore::Chunk {
  Chunk* previous;
};

struct WeightStore::Entry {
  Entry* previous;
  TensorView source;
  uint64_t format;
  size_t bytes;

  std::byte* contents() { return reinterpret_cast<std::byte*>(this) + aligned_size(sizeof(Entry)); }
};

WeightStore::~WeightStore() {
  while (Chunk* chunk = newest_chunk_) {
    newest_chunk_ = chunk->previous;
    allocator_->release(allocator_->user, chunk);
  }
}

Status WeightStore::find_or_add(const TensorView& source, uint64_t format, size_t bytes,
                                void*& memory, bool& is_new) {
  Entry* entry = newest_entry_;
  while (entry != nullptr &&
         (!same_view(entry->source, source) || entry->format != format || entry->bytes != bytes)) {
    entry = entry->previous;
  }
  is_new = entry == nullptr;
  if (is_new) {
    if (bytes > SIZE_MAX / 2) {
      return fail(INGOT_OUT_OF_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
    }
    std::byte* place = nullptr;
    INGOT_TRY(take(aligned_size(sizeof(Entry)) + aligned_size(bytes), place));
    entry = newest_entry_ = new (place) Entry{newest_entry_, source, format, bytes};
    byte_count_ += bytes;
  }
  memory = entry->contents();
  return {};
}

// Chunks grow with the total, so that small weights share huge pages and a small model stays small.
Status WeightStore::take(size_t bytes, std::byte*& memory) {
  if (bytes > unused_bytes_) {
    constexpr size_t kHeader = aligned_size(sizeof(Chunk));
    const size_t room = std::max<size_t>(bytes, std::min<size_t>(byte_count_, kLargestSharedChunk));
    void* block = nullptr;
    INGOT_TRY(allocate_block(*allocator_, kHeader + room, block));
    newest_chunk_ = new (block) Chunk{newest_chunk_};
    unused_ = static_cast<std::byte*>(block) + kHeader;
    unused_bytes_ = room;
  }
  memory = unused_;
  unused_ += bytes;
  unused_bytes_ -= bytes;
  return {};
}

}  // namespace ingot::cpu
