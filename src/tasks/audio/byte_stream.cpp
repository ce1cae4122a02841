#include "tasks/audio/byte_stream.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "ingot/tensor.hpp"

namespace ingot::audio {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 16;

[[noreturn]] void fail_to(const std::string& action) {
  throw Error(INGOT_IO_ERROR, "cannot " + action + ": " + std::generic_category().message(errno));
}

int close_file(FILE* file) {
  return file == stdin ? 0 : std::fclose(file);
}

}  // namespace

ByteStream::ByteStream(const std::string& path)
    : name_(path == "-" ? "standard input" : path),
      file_(path == "-" ? stdin : std::fopen(path.c_str(), "rb"), close_file) {
  struct stat status = {};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail_to("open " + name_);
  if (S_ISREG(status.st_mode) && lseek(fileno(file_.get()), 0, SEEK_CUR) == 0) {
    size_ = status.st_size;
  }
}

bool ByteStream::fill() {
  const size_t held = buffer_.size();
  buffer_.resize(held + kBlockBytes);
  ssize_t count = 0;
  do {
    // Unlike fread, this returns as soon as a pipe has anything.
    count = ::read(fileno(file_.get()), buffer_.data() + held, kBlockBytes);
  } while (count < 0 && errno == EINTR);
  if (count < 0) fail_to("read " + name_);
  buffer_.resize(held + count);
  return count > 0;
}

std::string_view ByteStream::peek_at_least(size_t count) {
  while (buffer_.size() < count && fill()) {
  }
  return buffer_;
}

std::string_view ByteStream::peek(size_t count) {
  return peek_at_least(count).substr(0, count);
}

void ByteStream::skip(uint64_t count) {
  while (count > 0 && (!buffer_.empty() || fill())) {
    const size_t dropped = std::min<uint64_t>(count, buffer_.size());
    buffer_.erase(0, dropped);
    position_ += dropped;
    count -= dropped;
  }
}

std::optional<uint64_t> ByteStream::bytes_left() const {
  if (!size_) return std::nullopt;
  return *size_ - std::min(*size_, position_);
}

int ByteStream::rewound() {
  if (!size_) {
    if (position_ > 0) reject("is in an encoding that can be read from a file, but not a pipe");
    File copy(std::tmpfile(), close_file);
    if (!copy) fail_to("make a temporary file");
    while (!peek_at_least(1).empty()) {
      if (std::fwrite(buffer_.data(), buffer_.size(), 1, copy.get()) != 1) fail_to("copy " + name_);
      buffer_.clear();
    }
    if (std::fflush(copy.get()) != 0) fail_to("copy " + name_);
    file_ = std::move(copy);
  }
  if (lseek(fileno(file_.get()), 0, SEEK_SET) != 0) fail_to("rewind " + name_);
  return fileno(file_.get());
}

void ByteStream::reject(const std::string& problem) const {
  throw Error(INGOT_BAD_INPUT, name_ + " " + problem);
}

}  // namespace ingot::audio
