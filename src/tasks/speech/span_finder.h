// Turns one speaker's probabilities, frame by frame, into segments.
#pragma once

#include "tasks/speech/listener.h"

namespace ingot::tasks {

// The model's rules, with those that the caller gave in their place. Lengths are in samples.
struct SpanRules {
  SpanRules(const SpeechModel& model, const ingot_speech_rules& given);

  double threshold;
  double release;  // below which speech has paused
  int64_t min_speech;
  int64_t min_silence;
  int64_t padding;
  int64_t frame;
  int rate;
};

class SpanFinder {
 public:
  SpanFinder(const SpanRules& rules, int speaker) : rules_(rules), speaker_(speaker) {}

  void add(float probability, SpeechResult& result);
  void finish(int64_t length, SpeechResult& result);  // of the recording, in samples

 private:
  struct Span {
    int64_t start;
    int64_t end;
  };

  void close(Span span, SpeechResult& result);
  void emit(Span span, SpeechResult& result);

  SpanRules rules_;
  int speaker_;
  int64_t now_ = 0;
  std::optional<int64_t> start_;
  std::optional<int64_t> pause_;
  // Its end is not padded yet, because it may have to share the gap with the next.
  std::optional<Span> held_;
};

}  // namespace ingot::tasks
