// Greedy decoding of one encoded window, under Whisper's rules for prompts and timestamps.
#pragma once

#include "tasks/speech/listener.h"

namespace ingot::tasks {

class WindowDecoder {
 public:
  WindowDecoder(SpeechModel& model, const SpeechOptions& options);

  // The tokens after the prompt, without the end of text. The first call detects the language.
  Tokens decode(bool with_timestamps);

  const std::string& language() const { return language_; }
  bool is_text(Token token) const { return token < end_of_text_; }
  bool is_timestamp(Token token) const { return token >= first_timestamp_; }
  int64_t time_index(Token timestamp) const { return timestamp - first_timestamp_; }

 private:
  Token read_token(const Json& json) const;
  void choose_language(const std::string& name);
  void detect_language();
  void step(Token token, size_t position);
  void forbid(int64_t first, int64_t end);
  void apply_timestamp_rules(const Tokens& tokens);

  SpeechModel& model_;
  size_t prefill_;
  size_t decode_;
  int64_t vocabulary_;
  Token end_of_text_;
  Token no_timestamps_;
  Token first_timestamp_;
  Tokens suppressed_;
  Tokens suppressed_at_first_;
  Tokens prompt_;  // the start, then for a model of several languages the language and the task
  std::string language_;
  std::vector<float> logits_;
};

}  // namespace ingot::tasks
