#include "tasks/text/tokenizer/encoder.h"

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {

Encoder::Encoder(const Json& tokenizer, const Vocabulary& vocabulary)
    : normalizer_(tokenizer["normalizer"]),
      pre_tokenizer_(tokenizer["pre_tokenizer"]),
      model_(tokenizer["model"], vocabulary) {
  for (const Json& added : tokenizer["added_tokens"].items()) {
    const std::string_view content = added["content"].text();
    if (added["normalized"].flag(false)) {
      in_normalized_text_.add(added, normalizer_(content));
    } else {
      in_raw_text_.add(added, std::string(content));
    }
  }
  read_post_processor(tokenizer["post_processor"]);
}

void Encoder::read_post_processor(const Json& json) {
  const std::string_view type = json["type"].text("ByteLevel");
  if (type == "ByteLevel") return;  // it only moves offsets
  if (type == "Sequence") {
    for (const Json& step : json["processors"].items()) read_post_processor(step);
    return;
  }
  if (type != "TemplateProcessing") refuse_feature("post-processor", type);

  Tokens before;
  bool is_after_text = false;
  for (const Json& piece : json["single"].items()) {
    if (piece["Sequence"]) {
      is_after_text = true;
      continue;
    }
    const Json special = json["special_tokens"][piece["SpecialToken"]["id"].text()];
    for (const Json& id : special["ids"].items()) {
      (is_after_text ? closing_ : before).push_back(read_token(id));
    }
  }
  opening_.insert(opening_.begin(), before.begin(), before.end());
}

Tokens Encoder::encode(std::string_view text, bool add_special) const {
  if (const size_t at = find_invalid_utf8(text); at != std::string_view::npos) {
    stop(INGOT_BAD_INPUT, "the text is not UTF-8: see byte {}", at);
  }
  Tokens tokens = add_special ? opening_ : Tokens();
  bool is_first = true;
  for (const AddedTokens::Part& raw : in_raw_text_.cut(text)) {
    if (raw.token) tokens.push_back(*raw.token);
    const std::string normalized = normalizer_(raw.text);
    for (const AddedTokens::Part& part : in_normalized_text_.cut(normalized)) {
      if (part.token) tokens.push_back(*part.token);
      for (const std::string& word : pre_tokenizer_(part.text, is_first)) {
        model_.encode(word, tokens);
      }
      is_first = false;
    }
    is_first = false;
  }
  if (add_special) tokens.insert(tokens.end(), closing_.begin(), closing_.end());
  return tokens;
}

}  // namespace ingot::tasks
