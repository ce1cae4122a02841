#include "tasks/text/stop_strings.h"

#include <algorithm>

namespace ingot::tasks {

std::string StopStrings::add(std::string_view text) {
  if (has_stopped_) return {};
  held_ += text;
  size_t end = std::string::npos;
  for (const std::string& string : strings_) end = std::min(end, held_.find(string));
  has_stopped_ = end != std::string::npos;

  if (!has_stopped_) {
    const auto may_begin_at_end = [&](const std::string& string) {
      return string.starts_with(std::string_view(held_).substr(end));
    };
    end = 0;
    while (end < held_.size() && std::ranges::none_of(strings_, may_begin_at_end)) ++end;
  }
  std::string released = held_.substr(0, end);
  held_.erase(0, has_stopped_ ? std::string::npos : end);
  return released;
}

}  // namespace ingot::tasks
