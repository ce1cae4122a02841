#include "compiler/frontend/zip_archive.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "compiler/error.h"
#include "compiler/ir/constant.h"

namespace ingot::frontend {
namespace {

constexpr uint32_t kLocalHeader = 0x04034b50;
constexpr uint32_t kDirectoryEntry = 0x02014b50;
constexpr uint32_t kEndRecord = 0x06054b50;
constexpr uint32_t kWideEndRecord = 0x06064b50;
constexpr uint32_t kWideEndLocator = 0x07064b50;
constexpr uint64_t kEndRecordBytes = 22;
constexpr uint64_t kLocatorBytes = 20;
constexpr uint64_t kSeeWideField = 0xffffffff;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint64_t kBestDeflateRatio = 1032;

Bytes map_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) raise(INGOT_IO_ERROR, "cannot open {}: {}", path, std::strerror(errno));
  struct stat status = {};
  const bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* memory =
      is_file && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int error = errno;
  close(descriptor);

  if (!is_file) raise(INGOT_IO_ERROR, "cannot read {}: it is not a regular file", path);
  if (size == 0) raise(INGOT_BAD_FILE, "{} is empty; expected a .pt2 file", path);
  if (memory == MAP_FAILED) raise(INGOT_IO_ERROR, "cannot map {}: {}", path, std::strerror(error));
  return {{static_cast<std::byte*>(memory), [size](std::byte* data) { munmap(data, size); }}, size};
}

}  // namespace

ZipArchive::ZipArchive(std::string path) : path_(std::move(path)), file_(map_file(path_)) {
  if (!file_.text().starts_with("PK")) {
    raise(INGOT_BAD_FILE, "{} is not a zip archive; expected a .pt2 file from torch.export.save",
          path_);
  }
  const uint64_t end = find_end_record();
  uint64_t count = field(end + 10, 2);
  uint64_t offset = field(end + 16, 4);
  if (end >= kLocatorBytes && field(end - kLocatorBytes, 4) == kWideEndLocator) {
    const uint64_t wide_end = field(end - kLocatorBytes + 8, 8);
    if (field(wide_end, 4) != kWideEndRecord) damaged("its ZIP64 directory is missing");
    count = field(wide_end + 32, 8);
    offset = field(wide_end + 48, 8);
  }
  for (uint64_t i = 0; i < count; ++i) offset = read_entry(offset);
}

void ZipArchive::damaged(std::string_view what) const {
  raise(INGOT_BAD_FILE, "{} is truncated or damaged: {}", path_, what);
}

void ZipArchive::check_span(uint64_t offset, uint64_t size) const {
  if (offset > file_.size || size > file_.size - offset) damaged("an entry lies past its end");
}

uint64_t ZipArchive::field(uint64_t offset, int bytes) const {
  check_span(offset, bytes);
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) {
    value |= std::to_integer<uint64_t>(file_.data.get()[offset + i]) << (8 * i);
  }
  return value;
}

uint64_t ZipArchive::find_end_record() const {
  // A comment of up to 64 KiB may follow the record.
  const uint64_t furthest = std::min<uint64_t>(file_.size, kEndRecordBytes + 0xffff);
  for (uint64_t back = kEndRecordBytes; back <= furthest; ++back) {
    if (field(file_.size - back, 4) == kEndRecord) return file_.size - back;
  }
  damaged("its zip directory is missing");
}

// Gives the next entry's offset.
uint64_t ZipArchive::read_entry(uint64_t offset) {
  if (field(offset, 4) != kDirectoryEntry) damaged("its zip directory is broken");
  Entry entry = {.method = static_cast<uint16_t>(field(offset + 10, 2)),
                 .crc = static_cast<uint32_t>(field(offset + 16, 4)),
                 .packed_size = field(offset + 20, 4),
                 .size = field(offset + 24, 4),
                 .header_offset = field(offset + 42, 4)};
  const uint64_t name = offset + 46;
  const uint64_t extra = name + field(offset + 28, 2);
  const uint64_t comment = extra + field(offset + 30, 2);
  check_span(name, comment - name);
  read_wide_sizes(extra, comment, entry);
  entries_[std::string(file_.text().substr(name, extra - name))] = entry;
  return comment + field(offset + 32, 2);
}

void ZipArchive::read_wide_sizes(uint64_t offset, uint64_t end, Entry& entry) const {
  constexpr uint64_t kWideSizesTag = 1;
  for (; offset + 4 <= end; offset += 4 + field(offset + 2, 2)) {
    if (field(offset, 2) != kWideSizesTag) continue;
    uint64_t next = offset + 4;
    for (uint64_t* value : {&entry.size, &entry.packed_size, &entry.header_offset}) {
      if (*value != kSeeWideField) continue;
      *value = field(next, 8);
      next += 8;
    }
  }
}

std::string ZipArchive::find(std::string_view suffix) const {
  std::string best;
  for (const auto& [name, entry] : entries_) {
    if (!name.ends_with(suffix)) continue;
    const size_t start = name.size() - suffix.size();
    const bool is_whole = start == 0 || name[start - 1] == '/';
    if (is_whole && (best.empty() || name.size() < best.size())) best = name;
  }
  return best;
}

Bytes ZipArchive::read(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) damaged(fmt::format("{} is missing", name));
  const Entry& entry = found->second;
  const uint64_t header = entry.header_offset;
  if (field(header, 4) != kLocalHeader) damaged(fmt::format("{} has no header", name));
  const uint64_t offset = header + 30 + field(header + 26, 2) + field(header + 28, 2);
  check_span(offset, entry.packed_size);

  Bytes bytes = entry.method == kStored
                    ? Bytes{{file_.data, file_.data.get() + offset}, entry.packed_size}
                    : inflate_entry(name, entry, offset);
  // PyTorch can be told to write zeros in place of checksums.
  const auto* data = reinterpret_cast<const Bytef*>(bytes.data.get());
  if (entry.crc != 0 && crc32_z(0, data, bytes.size) != entry.crc) {
    damaged(fmt::format("{} does not match its checksum", name));
  }
  return bytes;
}

Bytes ZipArchive::inflate_entry(const std::string& name, const Entry& entry,
                                uint64_t offset) const {
  if (entry.method != kDeflated) {
    raise(INGOT_BAD_FILE, "{} in {} uses zip method {}; expected stored or deflated", name, path_,
          entry.method);
  }
  if (entry.size / kBestDeflateRatio > entry.packed_size) {
    damaged(fmt::format("{} claims an impossible size", name));
  }
  const auto buffer = allocate_constant(DType::kUInt8, {static_cast<int64_t>(entry.size) + 1});
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) raise(INGOT_OUT_OF_MEMORY, "cannot start zlib");
  stream.next_in = reinterpret_cast<Bytef*>(file_.data.get() + offset);
  stream.next_out = reinterpret_cast<Bytef*>(buffer->storage.get());

  constexpr uint64_t kPiece = 1 << 30;  // zlib counts in 32 bits
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min(kPiece, entry.packed_size - stream.total_in);
    stream.avail_out = std::min(kPiece, buffer->byte_count() - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool is_whole = status == Z_STREAM_END && stream.total_out == entry.size;
  inflateEnd(&stream);
  if (!is_whole) damaged(fmt::format("{} cannot be decompressed", name));
  return {buffer->storage, entry.size};
}

}  // namespace ingot::frontend
