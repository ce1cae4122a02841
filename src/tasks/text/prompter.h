// Turns a conversation into a prompt: the chat template, the media, and the tokenizer.
#pragma once

#include <optional>

#include "ingot/text.h"
#include "tasks/text/chat_template.h"
#include "tasks/text/decoder.h"
#include "tasks/text/media.h"
#include "tasks/text/prompt.h"

namespace ingot::tasks {

class Prompter {
 public:
  Prompter(const Json& settings, Tokenizer tokenizer, const Decoder::Sizes& sizes);

  Prompt operator()(const ingot_prompt& given) const;

  bool has_chat_template() const { return chat_.has_value(); }
  bool takes_images() const { return media_kind_ == "images"; }
  bool takes_audio() const { return media_kind_ == "audio"; }

 private:
  struct Draft;

  Turn read_message(const ingot_message& message, Draft& draft) const;
  void read_media(const ingot_media& media, Draft& draft) const;
  std::string expand_placeholders(std::string_view text, const Draft& draft) const;
  void place_blocks(Prompt& prompt) const;

  Tokenizer tokenizer_;
  Decoder::Sizes sizes_;
  std::optional<ChatTemplate> chat_;

  std::string media_kind_;
  MediaReader read_media_;
  // A placeholder becomes `opening_`, then `row_` for each row of embeddings, then `closing_`.
  std::string placeholder_;
  std::string opening_;
  std::string row_;
  std::string closing_;
};

}  // namespace ingot::tasks
