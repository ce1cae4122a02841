#include "compiler/cache/tactic_log.h"

#include <fmt/core.h>

#include <charconv>

#include "format/container.h"

namespace ingot {
namespace {

uint64_t hash_of(std::string_view key) {
  return format::checksum(std::as_bytes(std::span(key)));
}

}  // namespace

void TacticLog::replay(std::string_view text) {
  is_replaying_ = true;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const char* end = line.data() + line.size();
    uint64_t hash = 0;
    const auto [space, error] = std::from_chars(line.data(), end, hash, 16);
    if (error == std::errc() && space != end) replayed_[hash].assign(space + 1, end);
  }
}

void TacticLog::record(std::string_view key, const std::string& tactic) {
  recorded_[hash_of(key)] = tactic;
}

const std::string* TacticLog::recall(std::string_view key) const {
  const auto found = replayed_.find(hash_of(key));
  return found != replayed_.end() ? &found->second : nullptr;
}

std::string TacticLog::to_text() const {
  std::string text;
  for (const auto& [hash, tactic] : recorded_) text += fmt::format("{:016x} {}\n", hash, tactic);
  return text;
}

}  // namespace ingot
