// Finds speech with a model that scores frames of samples, in order, and keeps its own state.
#include <algorithm>

#include "tasks/speech/span_finder.h"

namespace ingot::tasks {
namespace {

class Detector final : public Listener {
 public:
  Detector(SpeechModel& model, const ingot_speech_rules& rules)
      : runner_(model.runner),
        rules_(model, rules),
        finder_(rules_, -1),
        detect_(runner_.method("detect")),
        most_frames_(std::max<int64_t>(runner_.input_info(detect_, 0).max_shape[0], 1)),
        context_(model.count("context_samples", 0)),
        pending_(context_) {
    runner_.reset();
  }

  void push(std::span<const float> samples, SpeechResult& result) override {
    sample_count_ += std::ssize(samples);
    pending_.insert(pending_.end(), samples.begin(), samples.end());
    score(result);
  }

  void finish(SpeechResult& result) override {
    if (std::ssize(pending_) > context_) pending_.resize(context_ + rules_.frame);
    score(result);
    finder_.finish(sample_count_, result);
  }

 private:
  // Each row is a frame, after the last samples of the one before.
  void score(SpeechResult& result) {
    result.speaker_count = 1;
    result.frame_seconds = static_cast<double>(rules_.frame) / rules_.rate;
    Rows rows(context_ + rules_.frame);
    std::span<const float> rest = pending_;
    while (std::ssize(rest) >= rows.width()) {
      rows.append(rest.first(rows.width()));
      rest = rest.subspan(rules_.frame);
      if (rows.count() < most_frames_ && std::ssize(rest) >= rows.width()) continue;
      const Tensor scores = runner_.call(detect_, {rows.view(0, rows.count())})[0];
      for (const float probability : runner_.read<float>(scores)) {
        result.probabilities.push_back(probability);
        finder_.add(probability, result);
      }
      rows.values.clear();
    }
    pending_.erase(pending_.begin(), pending_.end() - std::ssize(rest));
  }

  Runner& runner_;
  SpanRules rules_;
  SpanFinder finder_;
  size_t detect_;
  int64_t most_frames_;
  int64_t context_;
  std::vector<float> pending_;
  int64_t sample_count_ = 0;
};

}  // namespace

std::unique_ptr<Listener> make_detector(SpeechModel& model, const ingot_speech_rules& rules) {
  return std::make_unique<Detector>(model, rules);
}

}  // namespace ingot::tasks
