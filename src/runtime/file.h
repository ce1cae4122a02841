// All that the runtime asks of the file system.
#pragma once

#include <cstddef>
#include <span>

#include "base/status.h"

namespace ingot {

// A whole file, mapped for reading.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Status open(const char* path);
  std::span<const std::byte> bytes() const { return bytes_; }
  // Gives back the memory under `part`, if it is in this file. Reading it again still works.
  void evict(std::span<const std::byte> part) const;

 private:
  std::span<const std::byte> bytes_;
};

// Writes under a temporary name, so that `path` holds either its old contents or all the new ones.
class AtomicFile {
 public:
  AtomicFile() = default;
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();  // discards what was not committed

  // `path` outlives this object. A link is followed, and an old file's permissions are kept.
  Status open(const char* path);
  Status write(std::span<const std::byte> bytes);
  // A durable file is on the disk before it takes the name, so that it survives a loss of power.
  Status commit(bool durable);

 private:
  Status failure() const;
  const char* destination() const { return target_[0] != '\0' ? target_ : path_; }

  const char* path_ = nullptr;
  char target_[4096] = {};  // the real path, if there is an old file
  char temporary_[4096] = {};
  int descriptor_ = -1;
};

// Writes a whole file, durably.
Status save_file(std::span<const std::byte> bytes, const char* path);

}  // namespace ingot
