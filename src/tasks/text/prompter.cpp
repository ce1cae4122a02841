#include "tasks/text/prompter.h"

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/pattern.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {

struct Prompter::Draft {
  std::vector<Block> blocks;
  std::vector<size_t> block_counts;  // of each image or recording
};

Prompter::Prompter(const Json& settings, Tokenizer tokenizer, const Decoder::Sizes& sizes)
    : tokenizer_(std::move(tokenizer)), sizes_(sizes) {
  if (settings["chat"]) chat_.emplace(settings["chat"]);
  const Json media = settings["media"];
  if (media.is_null() || sizes.block_rows == 0) return;
  media_kind_ = media["images"] ? "images" : "audio";
  read_media_ = takes_images() ? image_reader(media["images"]) : audio_reader(media["audio"]);
  placeholder_ = media["placeholder"].text();
  opening_ = media["opening"].text();
  row_ = media["row"].text();
  closing_ = media["closing"].text();
}

Prompt Prompter::operator()(const ingot_prompt& given) const {
  if ((given.message_count == 0) == (given.token_count == 0)) {
    stop(INGOT_BAD_INPUT, "a prompt needs either messages or tokens");
  }
  if (given.token_count > 0) {
    const Token* tokens = required(given.tokens, "tokens");
    Prompt prompt = {.tokens = {tokens, tokens + given.token_count}, .is_continued = true};
    place_blocks(prompt);  // refuses rows that stand for media, of which there are none
    return prompt;
  }

  Draft draft;
  std::vector<Turn> turns;
  for (const ingot_message& message :
       std::span(required(given.messages, "messages"), given.message_count)) {
    turns.push_back(read_message(message, draft));
  }

  Prompt prompt;
  if (given.is_raw == 0 && chat_) {
    const std::string text = expand_placeholders(chat_->render(turns), draft);
    prompt.tokens = tokenizer_.encode(text, chat_->adds_special_tokens());
  } else if (turns.size() == 1 && turns[0].role == "user") {
    std::string text;
    for (size_t i = 0; i < turns[0].media_count; ++i) text += placeholder_;
    prompt.tokens = tokenizer_.encode(expand_placeholders(text + turns[0].text, draft), true);
    prompt.is_continued = true;
  } else {
    stop(INGOT_BAD_INPUT, "{} one text, not a conversation",
         chat_ ? "a raw prompt is" : "this model has no chat template: it continues");
  }
  prompt.blocks = std::move(draft.blocks);
  place_blocks(prompt);
  return prompt;
}

Turn Prompter::read_message(const ingot_message& message, Draft& draft) const {
  const char* text = message.text != nullptr ? message.text : "";
  const bool has_size = message.text != nullptr && message.text_bytes > 0;
  Turn turn = {message.role != nullptr ? message.role : "user",
               has_size ? std::string(text, message.text_bytes) : text, message.media_count};
  if (const size_t at = find_invalid_utf8(turn.text); at != std::string_view::npos) {
    stop(INGOT_BAD_INPUT, "the text is not UTF-8: see byte {}", at);
  }
  if (message.media_count > 0 && turn.role != "user") {
    stop(INGOT_BAD_INPUT, "only a user's message may have images or audio");
  }
  for (size_t i = 0; i < message.media_count; ++i) {
    read_media(required(message.media, "media")[i], draft);
  }

  size_t placeholders = 0;
  for (const Pattern::Part& part : Pattern::literal(placeholder_).cut(turn.text)) {
    placeholders += part.is_match ? 1 : 0;
  }
  if (placeholders > 0 && placeholders != message.media_count) {
    stop(INGOT_BAD_INPUT, "the text has {} of '{}', which stands for {}, but the message has {}",
         placeholders, placeholder_, takes_images() ? "an image" : "a recording",
         message.media_count);
  }
  turn.media_count -= placeholders;
  return turn;
}

void Prompter::read_media(const ingot_media& media, Draft& draft) const {
  if (media.kind < INGOT_IMAGE_FILE || media.kind > INGOT_AUDIO_SAMPLES) {
    stop(INGOT_INVALID_ARGUMENT, "there is no kind of media {}", media.kind);
  }
  const std::string_view kind = media.kind < INGOT_AUDIO_FILE ? "images" : "audio";
  if (kind != media_kind_) {
    stop(INGOT_BAD_INPUT, "this model takes {}, not {}",
         media_kind_.empty() ? "only text" : "text and " + media_kind_, kind);
  }
  required(media.data, "the media's data");
  std::vector<Tensor> features = read_media_(media, (sizes_.context - 1) / sizes_.block_rows);
  draft.block_counts.push_back(features.size());
  for (Tensor& each : features) draft.blocks.push_back({std::move(each)});
}

std::string Prompter::expand_placeholders(std::string_view text, const Draft& draft) const {
  std::string result;
  size_t next = 0;
  for (const Pattern::Part& part : Pattern::literal(placeholder_).cut(text)) {
    if (!part.is_match || next == draft.block_counts.size()) {
      result += part.text;
      continue;
    }
    result += opening_;
    for (size_t i = draft.block_counts[next++] * sizes_.block_rows; i > 0; --i) result += row_;
    result += closing_;
  }
  return result;
}

void Prompter::place_blocks(Prompt& prompt) const {
  if (media_kind_.empty()) return;
  const Tokens& tokens = prompt.tokens;
  const Token row = tokenizer_.find(row_).value_or(-1);
  const auto rows = static_cast<ptrdiff_t>(sizes_.block_rows);
  const auto found = std::count(tokens.begin(), tokens.end(), row);
  auto at = tokens.begin();
  bool fits = found == std::ssize(prompt.blocks) * rows;
  for (size_t i = 0; fits && i < prompt.blocks.size(); ++i, at += rows) {
    at = std::find(at, tokens.end(), row);
    prompt.blocks[i].start = at - tokens.begin();
    fits = std::count(at, at + rows, row) == rows;
  }
  if (!fits)
    stop(INGOT_BAD_INPUT, "the text has '{}', which the model keeps for {}", row_, media_kind_);
}

}  // namespace ingot::tasks
