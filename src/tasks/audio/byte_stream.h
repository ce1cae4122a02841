// A file or a pipe, read from front to back.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::audio {

class ByteStream {
 public:
  explicit ByteStream(const std::string& path);  // "-" is standard input

  // The next `count` bytes, or fewer at the end. A view lasts until the next call.
  std::string_view peek(size_t count);
  // Everything that has arrived, having waited for at least `count` bytes.
  std::string_view peek_at_least(size_t count);
  void skip(uint64_t count);

  // Unknown for a pipe.
  std::optional<uint64_t> bytes_left() const;
  // A descriptor at the start of the stream, which this still owns. A pipe is first copied to a
  // temporary file, and must not have been skipped in.
  int rewound();

  // "talk.wav" or "standard input", and then `problem`.
  [[noreturn]] void reject(const std::string& problem) const;

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  bool fill();

  std::string name_;
  File file_;
  std::optional<uint64_t> size_;
  uint64_t position_ = 0;
  std::string buffer_;
};

}  // namespace ingot::audio
