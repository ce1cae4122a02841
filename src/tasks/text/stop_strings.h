// Ends a stream of text before the first of some strings, none of which it ever lets out in part.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::tasks {

class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> strings) : strings_(std::move(strings)) {}

  // The text that is now known to come before any of them.
  std::string add(std::string_view text);
  std::string finish() { return std::move(held_); }
  bool has_stopped() const { return has_stopped_; }

 private:
  std::vector<std::string> strings_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace ingot::tasks
