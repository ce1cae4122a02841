// What is costly to make again, kept under the user's cache folder.
//
// Any number of threads and processes may share it. It never fails a build: an entry that is
// damaged or cannot be written is simply absent.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/options.h"

namespace ingot {

// The folder that holds every cache. Empty if there is no home folder to put it in.
std::string cache_root(const CompileOptions& options);

class DiskCache {
 public:
  // Entries go in the subfolder `name`, such as "timings". Holds nothing if `options.cache` is off.
  DiskCache(const CompileOptions& options, std::string_view name,
            uint64_t capacity = uint64_t{512} << 20);
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  // If this object added anything, removes the least recently used entries beyond the capacity.
  ~DiskCache();

  // A key is text of any length, and must name everything that the value depends on.
  std::optional<std::string> get(std::string_view key) const;
  void put(std::string_view key, std::string_view value);

  // For large entries that carry their own checksums, and that the caller maps or writes itself.
  std::optional<std::string> find_file(std::string_view key) const;
  // Where to write an entry, by renaming. None if the cache would not keep so many bytes.
  std::optional<std::string> place_file(std::string_view key, uint64_t bytes);

 private:
  std::string path_of(std::string_view key) const;
  void trim() const;

  std::string folder_;  // empty when the cache is off
  uint64_t capacity_;
  bool has_grown_ = false;  // accessed atomically
};

}  // namespace ingot
