#include "tasks/text/tokenizer/added_tokens.h"

#include "tasks/text/tokenizer/pattern.h"
#include "tasks/text/tokenizer/utf8.h"
#include "tasks/text/tokenizer/vocabulary.h"

namespace ingot::tasks {
namespace {

bool is_word_character(char32_t code) {
  static const Pattern pattern = Pattern::regex(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_C}])");
  std::string text;
  append_character(text, code);
  return pattern.cut(text).front().is_match;
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

}  // namespace

void AddedTokens::add(const Json& json, const std::string& spelling) {
  if (spelling.empty()) return;
  entries_[spelling] = {read_token(json["id"]), spelling.size(), json["single_word"].flag(false),
                        json["lstrip"].flag(false), json["rstrip"].flag(false)};
  sizes_[static_cast<uint8_t>(spelling[0])].insert(spelling.size());
}

const AddedTokens::Entry* AddedTokens::longest_at(std::string_view text) const {
  for (const size_t size : sizes_[static_cast<uint8_t>(text[0])]) {
    const auto found = entries_.find(text.substr(0, size));
    if (found != entries_.end()) return &found->second;
  }
  return nullptr;
}

std::vector<AddedTokens::Part> AddedTokens::cut(std::string_view text) const {
  std::vector<Part> parts;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const Entry* entry = longest_at(text.substr(at));
    if (entry == nullptr) {
      ++at;
      continue;
    }
    std::string_view before = text.substr(0, at);
    at += entry->size;
    std::string_view after = text.substr(at);
    if (entry->is_whole_word && touches_word(before, after)) continue;

    before.remove_prefix(std::min(done, before.size()));
    if (entry->takes_space_before) before = without_trailing_space(before);
    if (entry->takes_space_after) after = without_leading_space(after);
    if (!before.empty()) parts.push_back({before});
    parts.push_back({{}, entry->token});
    done = text.size() - after.size();
  }
  if (done < text.size()) parts.push_back({text.substr(done)});
  return parts;
}

}  // namespace ingot::tasks
