// Transcribes with an encoder that hears a whole utterance at once. A recording that is longer
// than it takes is cut where it is quietest.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tasks/common/scores.h"
#include "tasks/speech/listener.h"
#include "tasks/speech/transcript.h"

namespace ingot::tasks {
namespace {

constexpr int64_t kQuietFrames = 30;

// The middle of the quietest stretch in the last quarter of the first `frames`.
int64_t quietest_frame(const Rows& features, int64_t frames) {
  const int64_t stretch = std::min(kQuietFrames, frames / 4);
  int64_t best = frames;
  double least = INFINITY;
  for (int64_t first = frames - frames / 4; first + stretch <= frames; first += 2) {
    const std::span<const float> values = features.rows(first, stretch);
    const double loudness = std::accumulate(values.begin(), values.end(), 0.0);
    if (loudness > least) continue;
    least = loudness;
    best = first + stretch / 2;
  }
  return best;
}

class FrameTranscriber final : public Listener {
 public:
  explicit FrameTranscriber(SpeechModel& model)
      : model_(model),
        runner_(model.runner),
        log_mel_(model.log_mel()),
        features_(log_mel_.bands()),
        transcript_(model.tokenizer()),
        encode_(runner_.method("encode")),
        fewest_frames_(runner_.input_info(encode_, 0).min_shape[0]),
        most_frames_(runner_.input_info(encode_, 0).max_shape[0]),
        subsampling_(model.count("subsampling")),
        blank_(model.count("blank", 0)) {}

  void push(std::span<const float> samples, SpeechResult& result) override {
    log_mel_.push(samples, features_.values);
    while (features_.count() > most_frames_)
      transcribe(quietest_frame(features_, most_frames_), result);
  }

  void finish(SpeechResult& result) override {
    log_mel_.finish(features_.values);
    if (features_.count() > most_frames_)
      transcribe(quietest_frame(features_, most_frames_), result);
    if (features_.count() > 0) transcribe(features_.count(), result);
    transcript_.finish(result);
  }

 private:
  void transcribe(int64_t frames, SpeechResult& result) {
    Rows utterance(features_.width());
    utterance.append(features_.rows(0, frames));
    audio::standardize_bands(utterance.values, utterance.width());
    utterance.values.resize(std::max(frames, fewest_frames_) * utterance.width());
    const Tensor encoded = runner_.call(encode_, {utterance.view(0, utterance.count())})[0];
    if (model_.settings()["kind"].text() == "ctc") {
      collapse(runner_.read<int64_t>(encoded), result);
    } else {
      Rows rows(encoded.shape().back());
      rows.values = runner_.read<float>(encoded);
      transduce(rows, result);
    }
    features_.drop(frames);
    first_frame_ += frames;
  }

  // CTC: a run of frames with the same best token is that token once.
  void collapse(const std::vector<int64_t>& best, SpeechResult& result) {
    for (int64_t first = 0, end = 0; first < std::ssize(best); first = end) {
      while (end < std::ssize(best) && best[end] == best[first]) ++end;
      if (checked_choice(best[first]) != blank_) add(best[first], first, end, result);
    }
  }

  // A call scores several frames, whose choices hold until one of them is a token. A run of blanks
  // therefore costs one call rather than one for each.
  void transduce(Rows& encoded, SpeechResult& result) {
    const size_t predict = runner_.method("predict");
    const size_t join = runner_.method("join");
    const int64_t block = runner_.input_info(join, 0).max_shape[0];
    const std::vector<int64_t> durations = model_.settings()["durations"].integers();
    const int64_t most_symbols = model_.count("most_symbols");
    const int64_t frames = encoded.count();
    encoded.values.resize((frames + block) * encoded.width());
    runner_.reset();

    std::optional<int64_t> unread = blank_;  // by the predictor, which starts from a blank
    int64_t symbols = 0;                     // at this frame
    for (int64_t frame = 0; frame < frames;) {
      const int64_t first = frame;
      const Tensor rows = encoded.view(first, block);
      const std::vector<int64_t> choices = runner_.read<int64_t>(
          unread ? runner_.call(predict, {rows, Tensor::view(&*unread, {1})})[0]
                 : runner_.call(join, {rows})[0]);
      for (unread.reset(); !unread && frame < std::min(first + block, frames);) {
        const int64_t token = checked_choice(choices.at(2 * (frame - first)));
        const int64_t duration = checked_choice(choices.at(2 * (frame - first) + 1));
        const int64_t span = durations.empty() ? 1 : durations.at(duration);
        int64_t advance = durations.empty() ? 0 : std::clamp<int64_t>(span, 0, frames);
        if (token != blank_) {
          add(token, frame, frame + span, result);
          unread = token;
        }
        if (advance == 0 && (token == blank_ || ++symbols >= most_symbols)) advance = 1;
        if (advance > 0) symbols = 0;
        frame += advance;
      }
    }
  }

  void add(int64_t token, int64_t first, int64_t end, SpeechResult& result) {
    const double hop_seconds = static_cast<double>(log_mel_.settings().hop) / model_.rate;
    const auto seconds = [&](int64_t frame) {
      return (first_frame_ + frame * subsampling_) * hop_seconds;
    };
    transcript_.add(static_cast<Token>(token), seconds(first), seconds(end), result);
  }

  SpeechModel& model_;
  Runner& runner_;
  audio::LogMel log_mel_;
  Rows features_;
  Transcript transcript_;
  size_t encode_;
  int64_t fewest_frames_;
  int64_t most_frames_;
  int64_t subsampling_;
  int64_t blank_;
  int64_t first_frame_ = 0;  // of `features_`, in the recording
};

}  // namespace

std::unique_ptr<Listener> make_frame_transcriber(SpeechModel& model) {
  return std::make_unique<FrameTranscriber>(model);
}

}  // namespace ingot::tasks
