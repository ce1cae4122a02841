// What ingot/text.h calls a generator: from a prompt to the pieces of a reply.
#pragma once

#include <atomic>
#include <optional>

#include "ingot/text.h"
#include "tasks/text/decoder.h"
#include "tasks/text/prompter.h"
#include "tasks/text/stop_strings.h"

namespace ingot::tasks {

class Generator {
 public:
  explicit Generator(ingot_model* model);

  ingot_generator_info info() const;
  ingot_generate_options defaults() const;
  const ingot_generate_stats& stats() const { return stats_; }

  void start(const ingot_prompt& given, const ingot_generate_options& options);
  ingot_piece next();
  void cancel() { is_cancelled_ = true; }
  void reset();

  const Tokens& tokenize(const ingot_prompt& given);
  void logits(const ingot_prompt& given, float* result);
  void score(std::span<const Token> tokens, float* result);

 private:
  struct Reply {
    Prompt prompt;
    Sampling sampling;
    size_t limit;
    ingot_finish at_limit;
    bool ignores_end;
    TextStream stream;
    StopStrings stop_strings;
  };

  Prompt read_prompt(const ingot_prompt& given) const;
  ingot_finish advance(Reply& reply, Token& token);
  // After a failure on the device nothing is known about the cache.
  template <typename Action>
  auto resetting_on_failure(Action action);

  Decoder decoder_;
  Tokenizer tokenizer_;
  Prompter prompter_;
  std::vector<int64_t> end_tokens_;
  std::optional<Token> start_token_;
  ingot_generate_options defaults_;

  std::optional<Reply> reply_;
  std::atomic<bool> is_cancelled_ = false;
  ingot_generate_stats stats_ = {};
  std::string text_;
  Tokens tokenized_;
};

}  // namespace ingot::tasks
