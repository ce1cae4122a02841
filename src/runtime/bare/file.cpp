// runtime/file.h where there is no file system.
#include "runtime/file.h"

namespace ingot {
namespace {

Status no_files(const char* path) {
  return fail(INGOT_IO_ERROR, "cannot reach '%s': there are no files here; load from memory", path);
}

}  // namespace

MappedFile::~MappedFile() = default;

Status MappedFile::open(const char* path) {
  return no_files(path);
}

void MappedFile::evict(std::span<const std::byte> /*part*/) const {}

Status save_file(std::span<const std::byte> /*bytes*/, const char* path) {
  return no_files(path);
}

}  // namespace ingot
