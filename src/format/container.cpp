#include "format/container.h"

#include <cinttypes>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ingot::format {
namespace {

// As in PNG, the first and last bytes show up a transfer that treated the file as text.
constexpr char kMagic[8] = {'\x89', 'I', 'N', 'G', 'O', 'T', '\r', '\n'};

uint64_t checksum_of(const Header& header) {
  return checksum({reinterpret_cast<const std::byte*>(&header), offsetof(Header, header_checksum)});
}

Status check_magic(Bytes file) {
  if (file.empty()) return fail(INGOT_BAD_FILE, "not an .ingot file: it is empty");
  const size_t present = file.size() < sizeof kMagic ? file.size() : sizeof kMagic;
  if (std::memcmp(file.data(), kMagic, present) == 0) return {};
  if (present >= 2 && std::memcmp(file.data(), "PK", 2) == 0) {
    return fail(INGOT_BAD_FILE,
                "not an .ingot file but a zip archive; if it is a .pt2, run `ingot compile` on it");
  }
  return fail(INGOT_BAD_FILE, "not an .ingot file: it does not begin with Ingot's signature");
}

}  // namespace

uint64_t checksum(Bytes bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

Header make_header(uint64_t metadata_offset, Bytes metadata) {
  Header header = {.format_version = kFormatVersion,
                   .metadata_offset = metadata_offset,
                   .metadata_bytes = metadata.size(),
                   .metadata_checksum = checksum(metadata)};
  static_assert(sizeof INGOT_VERSION <= sizeof header.release);
  std::memcpy(header.magic, kMagic, sizeof kMagic);
  std::memcpy(header.release, INGOT_VERSION, sizeof INGOT_VERSION);
  header.header_checksum = checksum_of(header);
  return header;
}

Status find_metadata(Bytes file, Bytes& metadata) {
  INGOT_TRY(check_magic(file));
  Header header;
  if (file.size() < sizeof header) {
    return fail(INGOT_BAD_FILE, "the file is truncated: its header takes %zu bytes, and it has %zu",
                sizeof header, file.size());
  }
  std::memcpy(&header, file.data(), sizeof header);
  uint64_t expected = 0;
  if (header.header_checksum != checksum_of(header) || header.metadata_offset % 8 != 0 ||
      __builtin_add_overflow(header.metadata_offset, header.metadata_bytes, &expected)) {
    return fail(INGOT_BAD_FILE, "the file is damaged: its header fails its checksum");
  }
  if (header.format_version > kFormatVersion) {
    return fail(INGOT_BAD_FILE,
                "the file has format version %" PRIu32
                " and needs Ingot %.20s; this is Ingot %s, "
                "which reads up to version %" PRIu32,
                header.format_version, header.release, INGOT_VERSION, kFormatVersion);
  }
  if (file.size() != expected) {
    return fail(INGOT_BAD_FILE, "the file is %s: it should have %" PRIu64 " bytes, and has %zu",
                file.size() < expected ? "truncated" : "damaged", expected, file.size());
  }
  metadata = file.subspan(header.metadata_offset);
  if (checksum(metadata) != header.metadata_checksum) {
    return fail(INGOT_BAD_FILE, "the file is damaged: its metadata fails its checksum");
  }
  return {};
}

}  // namespace ingot::format
