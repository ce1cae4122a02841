// What a step of a tokenizer looks for: a string or a regular expression.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/common/json.h"

namespace ingot::tasks {

class Pattern {
 public:
  struct Part {
    std::string_view text;
    bool is_match;
  };

  static Pattern literal(std::string_view text);
  static Pattern regex(std::string_view source);
  static Pattern read(const Json& json);  // {"String": ...} or {"Regex": ...}

  // Cuts valid text into the matches and what lies between them.
  std::vector<Part> cut(std::string_view text) const;
  std::string replace(std::string_view text, std::string_view with) const;

 private:
  struct Code;

  std::string literal_;
  std::shared_ptr<const Code> code_;
};

// For a part of a tokenizer.json that Ingot lacks, such as the normalizer "Precompiled".
[[noreturn]] void refuse_feature(std::string_view kind, std::string_view name);

}  // namespace ingot::tasks
