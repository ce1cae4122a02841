// Gathers timed tokens into words, and words into segments of about a sentence.
#pragma once

#include "ingot/speech.hpp"
#include "tasks/text/tokenizer.h"

namespace ingot::tasks {

std::string trimmed(std::string_view text);

class Transcript {
 public:
  explicit Transcript(const Tokenizer& tokenizer) : tokenizer_(tokenizer), stream_(tokenizer) {}

  // Punctuation does not lengthen the word that it follows. Special tokens are left out.
  void add(Token token, double start, double end, SpeechResult& result);
  // Says that nothing more will start before `time`, which may complete a segment.
  void wait_until(double time, SpeechResult& result);
  void finish(SpeechResult& result);

 private:
  bool is_complete_at(double time) const;
  void add_text(const std::string& text, double start, double end, SpeechResult& result);
  void close_segment(SpeechResult& result);

  Tokenizer tokenizer_;
  TextStream stream_;
  SpeechSegment segment_;
};

}  // namespace ingot::tasks
