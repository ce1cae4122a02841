// Text to token ids and back, as Hugging Face's tokenizer.json describes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::tasks {

using Token = int32_t;
using Tokens = std::vector<Token>;

// Immutable: threads may share it, and its copies share everything.
class Tokenizer {
 public:
  // Throws INGOT_UNSUPPORTED with the name of a feature that it lacks. One that only `encode`
  // needs is refused there, as a speech model never encodes.
  explicit Tokenizer(std::string_view json);

  // `add_special` puts round the text what the tokenizer's own template does, such as a start
  // token.
  Tokens encode(std::string_view text, bool add_special = false) const;
  // Bytes that are not UTF-8 become U+FFFD. Ids outside the vocabulary give nothing.
  std::string decode(std::span<const Token> tokens, bool skip_special = true) const;

  // What a token adds in the middle of a text: its leading space too, and maybe part of a
  // character.
  std::string_view bytes_of(Token token) const;
  std::optional<Token> find(std::string_view name) const;  // as the vocabulary spells it
  bool is_special(Token token) const;
  size_t size() const;

  struct Parts;

 private:
  friend class TextStream;

  std::shared_ptr<const Parts> parts_;
};

// Decodes tokens as they come, in whole characters. The pieces add up to Tokenizer::decode's text.
class TextStream {
 public:
  // With `continues`, the tokens follow other text, so the first keeps its leading space.
  explicit TextStream(Tokenizer tokenizer, bool skip_special = true, bool continues = false)
      : tokenizer_(std::move(tokenizer)), skip_special_(skip_special), has_begun_(continues) {}

  std::string add(Token token);
  std::string finish();  // what was held back for an ending that never came

 private:
  Tokenizer tokenizer_;
  bool skip_special_;
  bool has_begun_;
  std::string held_;
};

}  // namespace ingot::tasks
