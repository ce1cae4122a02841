// Finds a token by its name.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tasks/common/json.h"
#include "tasks/text/tokenizer.h"

namespace ingot::tasks {

// Ids index arrays, so a damaged one must not be allowed to size them.
inline constexpr int64_t kLargestToken = (1 << 22) - 1;

inline Token read_token(const Json& json) {
  return static_cast<Token>(json.integer_in(0, kLargestToken));
}

class Vocabulary {
 public:
  void add(std::string_view name, Token token) {
    tokens_.insert_or_assign(std::string(name), token);
  }
  void reserve(size_t count) { tokens_.reserve(count); }

  std::optional<Token> find(std::string_view name) const {
    const auto found = tokens_.find(name);
    return found == tokens_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  std::unordered_map<std::string, Token, Hash, std::equal_to<>> tokens_;
};

}  // namespace ingot::tasks
