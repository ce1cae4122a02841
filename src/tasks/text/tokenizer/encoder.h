// The half of a tokenizer that turns text into tokens.
#pragma once

#include "tasks/text/tokenizer/added_tokens.h"
#include "tasks/text/tokenizer/bpe.h"
#include "tasks/text/tokenizer/normalizer.h"
#include "tasks/text/tokenizer/pre_tokenizer.h"

namespace ingot::tasks {

class Encoder {
 public:
  // `vocabulary` is that of the tokenizer's model, and must outlive this.
  Encoder(const Json& tokenizer, const Vocabulary& vocabulary);

  Tokens encode(std::string_view text, bool add_special) const;

 private:
  void read_post_processor(const Json& json);

  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Bpe model_;
  AddedTokens in_raw_text_;
  AddedTokens in_normalized_text_;
  Tokens opening_;
  Tokens closing_;
};

}  // namespace ingot::tasks
