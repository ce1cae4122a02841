// Reads a zip file through a memory mapping.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace ingot::frontend {

struct Bytes {
  std::shared_ptr<std::byte> data;  // keeps the mapping, or an inflated copy, alive
  size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

class ZipArchive {
 public:
  explicit ZipArchive(std::string path);

  // The shortest name that is `suffix`, or ends in a slash and `suffix`; empty if there is none.
  std::string find(std::string_view suffix) const;
  bool contains(const std::string& name) const { return entries_.contains(name); }
  // A stored entry is not copied. Checking its CRC reads it once.
  Bytes read(const std::string& name) const;

 private:
  struct Entry {
    uint16_t method = 0;
    uint32_t crc = 0;
    uint64_t packed_size = 0;
    uint64_t size = 0;
    uint64_t header_offset = 0;
  };

  [[noreturn]] void damaged(std::string_view what) const;
  void check_span(uint64_t offset, uint64_t size) const;
  uint64_t field(uint64_t offset, int bytes) const;
  uint64_t find_end_record() const;
  uint64_t read_entry(uint64_t offset);
  void read_wide_sizes(uint64_t offset, uint64_t end, Entry& entry) const;
  Bytes inflate_entry(const std::string& name, const Entry& entry, uint64_t offset) const;

  std::string path_;
  Bytes file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace ingot::frontend
