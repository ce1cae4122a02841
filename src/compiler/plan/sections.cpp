#include "compiler/plan/sections.h"

#include <cstring>

#include "compiler/error.h"

namespace ingot {
namespace {

constexpr int64_t kPageBytes = 4096;

}  // namespace

uint32_t Sections::append(format::Bytes bytes, std::shared_ptr<const void> owner) {
  contents_.push_back(bytes);
  owners_.push_back(std::move(owner));
  return static_cast<uint32_t>(contents_.size() - 1);
}

uint32_t Sections::add(const ConstantPtr& constant) {
  expect(constant != nullptr, "a constant to have contents");
  const format::Bytes bytes = {constant->data(), constant->byte_count()};
  const auto [entry, is_new] = indices_.try_emplace({bytes.data(), bytes.size()});
  if (is_new) entry->second = append(bytes, constant);
  return entry->second;
}

uint32_t Sections::add(std::string contents) {
  const auto owner = std::make_shared<const std::string>(std::move(contents));
  return append(std::as_bytes(std::span(*owner)), owner);
}

uint64_t Sections::checksum(uint32_t index) {
  while (checksums_.size() <= index) {
    checksums_.push_back(format::checksum(contents_.at(checksums_.size())));
  }
  return checksums_[index];
}

bool is_long_run_of_zeros(const Constant& constant) {
  const size_t bytes = constant.byte_count();
  return bytes > kPageBytes && constant.data()[0] == std::byte{0} &&
         std::memcmp(constant.data(), constant.data() + 1, bytes - 1) == 0;
}

const ConstantPtr& zero_page() {
  static const ConstantPtr kPage = allocate_constant(DType::kUInt8, {kPageBytes});
  return kPage;
}

}  // namespace ingot
