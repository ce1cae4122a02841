#include "runtime/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace ingot {
namespace {

Status map_descriptor(int descriptor, const char* path, std::span<const std::byte>& bytes) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return fail(INGOT_IO_ERROR, "cannot read '%s': it is %s", path,
                S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  if (status.st_size == 0) return {};
  const auto size = static_cast<size_t>(status.st_size);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) {
    return fail(errno == ENOMEM ? INGOT_OUT_OF_MEMORY : INGOT_IO_ERROR, "cannot map '%s': %s", path,
                std::strerror(errno));
  }
  bytes = {static_cast<const std::byte*>(memory), size};
  return {};
}

}  // namespace

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

Status MappedFile::open(const char* path) {
  // Without O_NONBLOCK, a named pipe would wait for a writer.
  const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    return fail(INGOT_IO_ERROR, "cannot open '%s': %s", path, std::strerror(errno));
  }
  const Status status = map_descriptor(descriptor, path, bytes_);
  close(descriptor);
  return status;
}

void MappedFile::evict(std::span<const std::byte> part) const {
  const auto base = reinterpret_cast<uintptr_t>(bytes_.data());
  const auto start = reinterpret_cast<uintptr_t>(part.data());
  if (start < base || start + part.size() > base + bytes_.size()) return;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t first = start / page * page;
  madvise(reinterpret_cast<void*>(first), start + part.size() - first, MADV_DONTNEED);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_[0] != '\0') unlink(temporary_);
}

Status AtomicFile::failure() const {
  return fail(INGOT_IO_ERROR, "cannot write '%s': %s", path_, std::strerror(errno));
}

Status AtomicFile::open(const char* path) {
  path_ = path;
  struct stat status = {};
  const bool exists = stat(path, &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    return fail(INGOT_IO_ERROR, "cannot write '%s': it is %s", path,
                S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  static_assert(sizeof target_ >= PATH_MAX);
  if (exists && realpath(path, target_) == nullptr) target_[0] = '\0';
  // Other threads, or a process that was killed, may hold the first few names.
  for (unsigned attempt = 0; descriptor_ < 0; ++attempt) {
    const int length = std::snprintf(temporary_, sizeof temporary_, "%s.%ld-%u.tmp", destination(),
                                     static_cast<long>(getpid()), attempt);
    errno = ENAMETOOLONG;
    if (length < static_cast<int>(sizeof temporary_)) {
      descriptor_ = ::open(temporary_, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    if (descriptor_ < 0 && errno != EEXIST) {
      temporary_[0] = '\0';
      return failure();
    }
  }
  if (exists) fchmod(descriptor_, status.st_mode & 0777);  // some file systems have no modes
  return {};
}

Status AtomicFile::write(std::span<const std::byte> bytes) {
  // Linux caches a write in blocks as large as it, and maps a whole one for one row of a table.
  constexpr size_t kMostAtOnce = 64 << 10;
  while (!bytes.empty()) {
    const ssize_t written =
        ::write(descriptor_, bytes.data(), bytes.size() < kMostAtOnce ? bytes.size() : kMostAtOnce);
    if (written < 0 && errno != EINTR) return failure();
    if (written > 0) bytes = bytes.subspan(written);
  }
  return {};
}

Status AtomicFile::commit(bool durable) {
  if (durable && fsync(descriptor_) != 0 && errno != EINVAL) return failure();
  const int closed = close(descriptor_);
  descriptor_ = -1;
  if (closed != 0 || std::rename(temporary_, destination()) != 0) return failure();
  temporary_[0] = '\0';
  return {};
}

Status save_file(std::span<const std::byte> bytes, const char* path) {
  AtomicFile file;
  INGOT_TRY(file.open(path));
  INGOT_TRY(file.write(bytes));
  return file.commit(/*durable=*/true);
}

}  // namespace ingot
