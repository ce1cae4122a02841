#include "tasks/speech/span_finder.h"

#include <algorithm>
#include <cmath>

#include "tasks/common/error.h"
#include "tasks/common/scores.h"

namespace ingot::tasks {
namespace {

constexpr double kLongestRule = 3600;

double rule(const SpeechModel& model, const char* name, double given, double most) {
  const double value = given < 0 ? model.settings()["rules"][name].number() : given;
  if (std::isnan(value) || value < 0 || value > most) {
    stop(INGOT_INVALID_ARGUMENT, "{} must be from 0 to {}, got {}", name, most, value);
  }
  return value;
}

int64_t length_rule(const SpeechModel& model, const char* name, double given) {
  return std::llround(rule(model, name, given, kLongestRule) * model.rate);
}

}  // namespace

SpanRules::SpanRules(const SpeechModel& model, const ingot_speech_rules& given)
    : threshold(rule(model, "threshold", given.threshold, 1)),
      release(std::max(threshold - rule(model, "hysteresis", -1, 1), std::min(threshold, 0.01))),
      min_speech(length_rule(model, "min_speech", given.min_speech)),
      min_silence(length_rule(model, "min_silence", given.min_silence)),
      padding(length_rule(model, "padding", given.padding)),
      frame(model.count("frame_samples")),
      rate(model.rate) {}

void SpanFinder::add(float probability, SpeechResult& result) {
  if (std::isnan(probability)) refuse_scores();
  if (probability >= rules_.threshold) {
    pause_.reset();
    if (!start_) start_ = now_;
  } else if (start_ && probability < rules_.release) {
    if (!pause_) pause_ = now_;
    if (now_ - *pause_ >= rules_.min_silence) close({*start_, *pause_}, result);
  }
  if (held_ && start_.value_or(now_) - held_->end >= 2 * rules_.padding) {
    emit({held_->start, held_->end + rules_.padding}, result);
  }
  now_ += rules_.frame;
}

void SpanFinder::finish(int64_t length, SpeechResult& result) {
  if (start_) close({*start_, length}, result);
  if (held_) emit({held_->start, std::min(held_->end + rules_.padding, length)}, result);
}

void SpanFinder::close(Span span, SpeechResult& result) {
  start_.reset();
  pause_.reset();
  if (span.end - span.start <= rules_.min_speech) return;
  int64_t padding = std::min(rules_.padding, span.start);
  if (held_) {
    padding = std::min(padding, (span.start - held_->end) / 2);
    emit({held_->start, held_->end + padding}, result);
  }
  held_ = {span.start - padding, span.end};
}

void SpanFinder::emit(Span span, SpeechResult& result) {
  result.segments.push_back({.start = static_cast<double>(span.start) / rules_.rate,
                             .end = static_cast<double>(span.end) / rules_.rate,
                             .speaker = speaker_});
  held_.reset();
}

}  // namespace ingot::tasks
