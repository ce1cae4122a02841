// Says who speaks when, a chunk at a time. The model hears each chunk after the speaker cache.
#include <algorithm>

#include "tasks/speech/span_finder.h"
#include "tasks/speech/speaker_cache.h"

namespace ingot::tasks {
namespace {

class Diarizer final : public Listener {
 public:
  Diarizer(SpeechModel& model, const ingot_speech_rules& rules)
      : runner_(model.runner),
        rules_(model, rules),
        log_mel_(model.log_mel()),
        features_(log_mel_.bands()),
        embed_(runner_.method("embed")),
        classify_(runner_.method("classify")),
        speakers_(model.count("speakers")),
        subsampling_(model.count("subsampling")),
        chunk_(model.count("chunk") * subsampling_),
        most_before_(model.count("context_before", 0) * subsampling_),
        most_after_(model.count("context_after", 0) * subsampling_),
        cache_(model.settings()["cache"], model.count("width"), speakers_) {
    for (int speaker = 0; speaker < speakers_; ++speaker) finders_.emplace_back(rules_, speaker);
  }

  void push(std::span<const float> samples, SpeechResult& result) override {
    sample_count_ += std::ssize(samples);
    log_mel_.push(samples, features_.values);
    describe(result);
    while (features_.count() >= before_ + chunk_ + most_after_) diarize_chunk(result);
  }

  void finish(SpeechResult& result) override {
    const auto hop = static_cast<int64_t>(log_mel_.settings().hop);
    const int64_t shortest = (subsampling_ + 1) * hop;  // two frames, which the methods need
    log_mel_.push(std::vector<float>(std::max<int64_t>(shortest - sample_count_, 0)),
                  features_.values);
    log_mel_.finish(features_.values);
    describe(result);
    while (features_.count() > before_) diarize_chunk(result);
    for (SpanFinder& finder : finders_) finder.finish(frame_count_ * rules_.frame - hop, result);
  }

 private:
  void describe(SpeechResult& result) const {
    result.speaker_count = speakers_;
    result.frame_seconds = static_cast<double>(rules_.frame) / rules_.rate;
  }

  void diarize_chunk(SpeechResult& result) {
    const int64_t own = std::min(chunk_, features_.count() - before_);
    const int64_t after = std::min(most_after_, features_.count() - before_ - own);
    Rows embeddings = cache_.remembered();
    const int64_t remembered = embeddings.count();
    embeddings.append(run(embed_, features_.view(0, before_ + own + after)));
    Rows probabilities(speakers_);
    probabilities.values = run(classify_, embeddings.view(0, embeddings.count()));

    const int64_t first = remembered + before_ / subsampling_;
    const int64_t frames = (own + subsampling_ - 1) / subsampling_;
    const std::span<const float> heard = probabilities.rows(first, frames);
    cache_.update(embeddings.rows(first, frames), heard, probabilities.rows(0, remembered));
    result.probabilities.insert(result.probabilities.end(), heard.begin(), heard.end());
    for (size_t i = 0; i < heard.size(); ++i) finders_[i % speakers_].add(heard[i], result);
    frame_count_ += frames;

    const int64_t next_before = std::min(most_before_, before_ + own);
    features_.drop(before_ + own - next_before);
    before_ = next_before;
  }

  std::vector<float> run(size_t method, const Tensor& input) {
    return runner_.read<float>(runner_.call(method, {input})[0]);
  }

  Runner& runner_;
  SpanRules rules_;
  audio::LogMel log_mel_;
  Rows features_;
  size_t embed_;
  size_t classify_;
  int64_t speakers_;
  int64_t subsampling_;
  // These count features' frames.
  int64_t chunk_;
  int64_t most_before_;
  int64_t most_after_;
  int64_t before_ = 0;  // at the start of `features_`, as context

  SpeakerCache cache_;
  std::vector<SpanFinder> finders_;
  int64_t sample_count_ = 0;
  int64_t frame_count_ = 0;
};

}  // namespace

std::unique_ptr<Listener> make_diarizer(SpeechModel& model, const ingot_speech_rules& rules) {
  return std::make_unique<Diarizer>(model, rules);
}

}  // namespace ingot::tasks
