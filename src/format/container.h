// The outer layer of an .ingot file: a header, aligned sections, and the metadata that lists them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/status.h"

namespace ingot::format {

static_assert(std::endian::native == std::endian::little, "files are mapped, and little-endian");

using Bytes = std::span<const std::byte>;

inline constexpr uint32_t kFormatVersion = 1;

// Every format version keeps this layout, so that any release can say what a file needs.
struct Header {
  char magic[8];
  uint32_t format_version;
  char release[20];  // of the Ingot that wrote the file, padded with zeros
  uint64_t metadata_offset;
  uint64_t metadata_bytes;  // the metadata ends the file
  uint64_t metadata_checksum;
  uint64_t header_checksum;  // of the fields above
};
static_assert(sizeof(Header) == 64);

uint64_t checksum(Bytes bytes);  // XXH3

Header make_header(uint64_t metadata_offset, Bytes metadata);

// Checks the header and the metadata's checksum.
Status find_metadata(Bytes file, Bytes& metadata);

}  // namespace ingot::format
