// Byte-pair encoding: a word starts as characters, and neighbours merge in a learnt order.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "tasks/text/tokenizer/vocabulary.h"

namespace ingot::tasks {

class Bpe {
 public:
  // `json` is a tokenizer's "model". `vocabulary` must outlive this.
  Bpe(const Json& json, const Vocabulary& vocabulary);

  void encode(std::string_view word, Tokens& result) const;

 private:
  struct Merge {
    uint64_t pair;
    uint32_t rank;
    Token result;
  };

  void read_merges(const Json& json);
  const Merge* find_merge(Token left, Token right) const;
  Tokens characters_of(std::string_view word) const;

  const Vocabulary& vocabulary_;
  std::vector<Merge> merges_;  // by pair
  std::array<std::optional<Token>, 256> byte_tokens_;
  std::optional<Token> unknown_;
  bool fuses_unknown_;
  bool takes_whole_words_;
};

}  // namespace ingot::tasks
