// A chat template, reduced at export to the text that goes between one role's turn and the next's.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tasks/common/json.h"

namespace ingot::tasks {

struct Turn {
  std::string role;
  std::string text;
  size_t media_count = 0;  // to go before the text
};

class ChatTemplate {
 public:
  // From what python/ingot/_export/chat.py writes.
  explicit ChatTemplate(const Json& json);

  // Up to where the model's reply begins.
  std::string render(const std::vector<Turn>& turns) const;
  bool adds_special_tokens() const { return adds_special_tokens_; }

 private:
  const std::string& between(const std::string& before, const std::string& after) const;
  std::string_view without_thought(std::string_view reply) const;

  std::map<std::string, std::string> joints_;  // by "before after"
  std::set<std::string> trimmed_roles_;
  std::set<std::string> space_trimmed_roles_;  // these lose only the spaces at their end
  std::string media_;
  size_t after_media_;  // the bytes of a user's joint that follow the media
  // An earlier reply is dropped up to the first of these, and then while it has the second's bytes.
  std::string thought_end_;
  std::string after_thought_;
  bool adds_special_tokens_;
};

}  // namespace ingot::tasks
