#include <algorithm>
#include <cmath>
#include <utility>

#include "tasks/speech/span_finder.h"

namespace ingot::tasks {
namespace {

constexpr double kMarginSeconds = 0.4;  // kept on both sides of speech

class SilenceSkipper final : public Listener {
 public:
  SilenceSkipper(std::unique_ptr<Listener> transcriber, SpeechModel& vad,
                 const ingot_speech_rules& rules)
      : transcriber_(std::move(transcriber)),
        detector_(make_detector(vad, rules)),
        rules_(vad, rules),
        margin_(std::llround(kMarginSeconds * rules_.rate / rules_.frame)) {}

  void push(std::span<const float> samples, SpeechResult& result) override {
    undecided_.insert(undecided_.end(), samples.begin(), samples.end());
    SpeechResult detected;
    detector_->push(samples, detected);
    const size_t known = result.segments.size();
    transcriber_->push(select(detected.probabilities), result);
    restore_times(std::span(result.segments).subspan(known));
  }

  void finish(SpeechResult& result) override {
    SpeechResult detected;
    detector_->finish(detected);
    detected.probabilities.resize(detected.probabilities.size() + margin_, -1);
    const size_t known = result.segments.size();
    transcriber_->push(select(detected.probabilities), result);
    if (!pieces_.empty()) transcriber_->finish(result);
    restore_times(std::span(result.segments).subspan(known));
  }

 private:
  // A stretch that was kept, in seconds.
  struct Piece {
    double heard_at;  // in what the transcriber gets
    double start;
    double end;
  };

  // A frame is decided once the margin after it has been scored.
  std::vector<float> select(const std::vector<float>& probabilities) {
    std::vector<float> kept;
    std::span<const float> rest = undecided_;
    for (const float probability : probabilities) {
      const bool goes_on = last_speech_ == scored_ - 1 && probability >= rules_.release;
      if (goes_on || probability >= rules_.threshold) last_speech_ = scored_;
      const int64_t frame = scored_++ - margin_;
      if (frame < 0) continue;
      const std::span<const float> samples =
          rest.first(std::min<size_t>(rules_.frame, rest.size()));
      rest = rest.subspan(samples.size());
      if (last_speech_ < frame - margin_) continue;
      const int64_t first = frame * rules_.frame;
      if (last_kept_ != frame - 1) pieces_.push_back({seconds(kept_count_), seconds(first), 0});
      pieces_.back().end = seconds(first + std::ssize(samples));
      last_kept_ = frame;
      kept_count_ += std::ssize(samples);
      kept.insert(kept.end(), samples.begin(), samples.end());
    }
    undecided_.erase(undecided_.begin(), undecided_.end() - std::ssize(rest));
    return kept;
  }

  double seconds(int64_t samples) const { return static_cast<double>(samples) / rules_.rate; }

  size_t piece_at(double heard) const {
    const auto after = std::ranges::upper_bound(pieces_, heard, {}, &Piece::heard_at);
    return std::max<ptrdiff_t>(after - pieces_.begin(), 1) - 1;
  }

  // A model's times are rough. One within the silence round a cut belongs to the side that the
  // words are on, and must not land across what was skipped.
  void restore(double& start, double& end) const {
    const size_t first = piece_at(std::min(start + kMarginSeconds, (start + end) / 2));
    const size_t last = piece_at(std::max(end - kMarginSeconds, (start + end) / 2));
    const auto within = [](const Piece& piece, double heard) {
      return std::clamp(piece.start + heard - piece.heard_at, piece.start, piece.end);
    };
    start = within(pieces_[first], start);
    end = std::max(start, within(pieces_[last], end));
  }

  void restore_times(std::span<SpeechSegment> segments) {
    if (segments.empty() || pieces_.empty()) return;
    const size_t passed = piece_at(segments.back().start);
    for (SpeechSegment& segment : segments) {
      restore(segment.start, segment.end);
      for (SpeechWord& word : segment.words) restore(word.start, word.end);
    }
    pieces_.erase(pieces_.begin(), pieces_.begin() + passed);
  }

  std::unique_ptr<Listener> transcriber_;
  std::unique_ptr<Listener> detector_;
  SpanRules rules_;
  int64_t margin_;  // in frames
  std::vector<float> undecided_;
  std::vector<Piece> pieces_;
  int64_t scored_ = 0;
  int64_t last_speech_ = INT64_MIN;
  int64_t last_kept_ = INT64_MIN;
  int64_t kept_count_ = 0;
};

}  // namespace

std::unique_ptr<Listener> skip_silence(std::unique_ptr<Listener> transcriber, SpeechModel& vad,
                                       const ingot_speech_rules& rules) {
  return std::make_unique<SilenceSkipper>(std::move(transcriber), vad, rules);
}

}  // namespace ingot::tasks
