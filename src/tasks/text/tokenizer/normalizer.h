// The "normalizer" of a tokenizer.json, which rewrites text before it is split.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/common/json.h"

namespace ingot::tasks {

class Normalizer {
 public:
  explicit Normalizer(const Json& json) { add(json); }

  std::string operator()(std::string_view text) const;

 private:
  void add(const Json& json);

  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace ingot::tasks
