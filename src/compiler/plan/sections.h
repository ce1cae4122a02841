// The contents of a file's sections, which stay where they are until the file is written.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/constant.h"
#include "format/container.h"

namespace ingot {

class Sections {
 public:
  // Each gives the section's index. Constants with the same bytes in memory share a section.
  uint32_t add(const ConstantPtr& constant);
  uint32_t add(std::string contents);
  uint32_t append(format::Bytes bytes, std::shared_ptr<const void> owner);  // always a new one

  const std::vector<format::Bytes>& contents() const { return contents_; }
  uint64_t checksum(uint32_t index);  // worked out once

 private:
  std::vector<format::Bytes> contents_;
  std::vector<std::shared_ptr<const void>> owners_;
  std::vector<uint64_t> checksums_;  // of the first so many
  std::map<std::pair<const std::byte*, size_t>, uint32_t> indices_;
};

// A cache starts as gigabytes of zeros, which a file need not hold.
bool is_long_run_of_zeros(const Constant& constant);
const ConstantPtr& zero_page();

}  // namespace ingot
