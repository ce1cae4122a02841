// The "pre_tokenizer" of a tokenizer.json, which cuts text into words that no token spans.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/common/json.h"
#include "tasks/text/tokenizer/pattern.h"

namespace ingot::tasks {

class PreTokenizer {
 public:
  using Words = std::vector<std::string>;

  explicit PreTokenizer(const Json& json) { add(json); }

  // `is_first` says that nothing came before `text`, not even an added token.
  Words operator()(std::string_view text, bool is_first) const;

 private:
  void add(const Json& json);
  void add_split(Pattern pattern, std::string_view behavior, bool is_inverted = false);
  void add_byte_level(const Json& json);
  void add_metaspace(const Json& json);

  // Each appends what one word becomes.
  std::vector<std::function<void(const std::string& word, bool is_first, Words& result)>> steps_;
};

}  // namespace ingot::tasks
