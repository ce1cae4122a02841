// Tokens that are found in the text as they stand, before it is cut into words.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/common/json.h"
#include "tasks/text/tokenizer.h"

namespace ingot::tasks {

class AddedTokens {
 public:
  struct Part {
    std::string_view text;
    std::optional<Token> token;  // none for the text between tokens
  };

  // `json` is an entry of "added_tokens", and `spelling` what to look for.
  void add(const Json& json, const std::string& spelling);
  // Of several that match, the leftmost wins and then the longest.
  std::vector<Part> cut(std::string_view text) const;

 private:
  struct Entry {
    Token token;
    size_t size;
    bool is_whole_word;
    bool takes_space_before;
    bool takes_space_after;
  };

  const Entry* longest_at(std::string_view text) const;

  std::map<std::string, Entry, std::less<>> entries_;
  std::array<std::set<size_t, std::greater<>>, 256> sizes_;  // by first byte
};

}  // namespace ingot::tasks
