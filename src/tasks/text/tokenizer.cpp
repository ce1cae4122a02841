#include "tasks/text/tokenizer.h"

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/encoder.h"
#include "tasks/text/tokenizer/spelling.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {

struct Tokenizer::Parts {
  struct Entry {
    std::string bytes;
    bool is_special = false;
  };

  explicit Parts(const Json& json);
  const Entry& at(Token token) const;

  Vocabulary learnt;
  Vocabulary added;
  std::vector<Entry> entries;
  size_t dropped_spaces = 0;
  std::optional<Encoder> encoder;
  std::string why_no_encoder;
};

Tokenizer::Parts::Parts(const Json& json) {
  const Spelling spelling(json["decoder"]);
  dropped_spaces = spelling.dropped_spaces();
  const auto add = [&](Vocabulary& names, std::string_view name, Token token, bool is_special) {
    names.add(name, token);
    if (entries.size() <= static_cast<size_t>(token)) entries.resize(token + 1);
    entries[token] = {spelling.bytes_of(name), is_special};
  };

  const Json vocabulary = json["model"]["vocab"];
  if (vocabulary.is_null()) vocabulary.reject("the tokens");
  const std::vector<Json> items = vocabulary.items();
  learnt.reserve(items.size());
  for (const Json& item : items) {
    if (!vocabulary.is_list()) {
      add(learnt, item.key(), read_token(item), false);
    } else if (const std::vector<Json> scored = item.items(); !scored.empty()) {
      add(learnt, scored[0].text(), static_cast<Token>(entries.size()), false);
    }
  }
  for (const Json& item : json["added_tokens"].items()) {
    add(added, item["content"].text(), read_token(item["id"]), item["special"].flag(false));
  }

  try {
    encoder.emplace(json, learnt);
  } catch (const Error& error) {
    if (error.code() != INGOT_UNSUPPORTED) throw;
    why_no_encoder = error.what();
  }
}

const Tokenizer::Parts::Entry& Tokenizer::Parts::at(Token token) const {
  static const Entry nothing;
  return token >= 0 && static_cast<size_t>(token) < entries.size() ? entries[token] : nothing;
}

Tokenizer::Tokenizer(std::string_view json)
    : parts_(std::make_shared<Parts>(Json::parse(json, "the tokenizer"))) {}

Tokens Tokenizer::encode(std::string_view text, bool add_special) const {
  const std::optional<Encoder>& encoder = parts_->encoder;
  if (!encoder) throw Error(INGOT_UNSUPPORTED, parts_->why_no_encoder);
  return encoder->encode(text, add_special);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool skip_special) const {
  TextStream stream(*this, skip_special);
  std::string text;
  for (const Token token : tokens) text += stream.add(token);
  return text + stream.finish();
}

std::string_view Tokenizer::bytes_of(Token token) const {
  return parts_->at(token).bytes;
}

std::optional<Token> Tokenizer::find(std::string_view name) const {
  const std::optional<Token> added = parts_->added.find(name);
  return added ? added : parts_->learnt.find(name);
}

bool Tokenizer::is_special(Token token) const {
  return parts_->at(token).is_special;
}

size_t Tokenizer::size() const {
  return parts_->entries.size();
}

std::string TextStream::add(Token token) {
  std::string_view bytes = tokenizer_.bytes_of(token);
  if (bytes.empty() || (skip_special_ && tokenizer_.is_special(token))) return {};
  if (!std::exchange(has_begun_, true)) {
    const size_t spaces = std::min(bytes.find_first_not_of(' '), bytes.size());
    bytes.remove_prefix(std::min(spaces, tokenizer_.parts_->dropped_spaces));
  }
  held_ += bytes;
  return take_characters(held_, false);
}

std::string TextStream::finish() {
  return take_characters(held_, true);
}

}  // namespace ingot::tasks
