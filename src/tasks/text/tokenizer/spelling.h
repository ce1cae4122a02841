// The "decoder" of a tokenizer.json, as the bytes that each token stands for.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/common/json.h"

namespace ingot::tasks {

class Spelling {
 public:
  explicit Spelling(const Json& json);

  std::string bytes_of(std::string_view name) const;
  // How many spaces the first token of a text loses at most.
  size_t dropped_spaces() const { return dropped_spaces_; }

 private:
  void add(const Json& json);

  std::vector<std::function<std::string(std::string_view)>> steps_;
  size_t dropped_spaces_ = 0;
  bool is_fused_ = false;  // whether the steps so far leave one string, rather than one a token
};

}  // namespace ingot::tasks
