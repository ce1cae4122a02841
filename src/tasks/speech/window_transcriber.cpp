// Transcribes a window at a time. Each window starts where the last complete segment ended.
#include <algorithm>
#include <cmath>

#include "tasks/speech/transcript.h"
#include "tasks/speech/window_decoder.h"

namespace ingot::tasks {
namespace {

class WindowTranscriber final : public Listener {
 public:
  WindowTranscriber(SpeechModel& model, const SpeechOptions& options)
      : model_(model),
        decoder_(model, options),
        log_mel_(model.log_mel()),
        features_(log_mel_.bands()),
        encode_(model.runner.method("encode")),
        window_frames_(model.runner.input_info(encode_, 0).max_shape[0]),
        frames_per_timestamp_(model.count("frames_per_timestamp")),
        with_timestamps_(options.timestamps) {}

  void push(std::span<const float> samples, SpeechResult& result) override {
    sample_count_ += std::ssize(samples);
    log_mel_.push(samples, features_.values);
    while (features_.count() > window_frames_) transcribe_window(result);
  }

  void finish(SpeechResult& result) override {
    // A short recording is padded with silence, but the end of a long one with features of zero.
    const auto hop = static_cast<int64_t>(log_mel_.settings().hop);
    const int64_t missing = std::max<int64_t>(window_frames_ * hop - sample_count_, 0);
    log_mel_.push(std::vector<float>(missing), features_.values);
    log_mel_.finish(features_.values);
    while (features_.count() > 0 && first_frame_ * hop < sample_count_) transcribe_window(result);
  }

 private:
  void transcribe_window(SpeechResult& result) {
    with_timestamps_ = with_timestamps_ || features_.count() > window_frames_;
    const int64_t frames = std::min(features_.count(), window_frames_);
    encode(frames);
    const Tokens tokens = decoder_.decode(with_timestamps_);
    result.language = decoder_.language();
    int64_t used = frames;
    if (with_timestamps_) {
      used = std::clamp<int64_t>(add_segments(tokens, frames, result), 1, frames);
    } else {
      add_segment(tokens, 0, frames, result);
    }
    features_.drop(used);
    first_frame_ += used;
  }

  void encode(int64_t frames) {
    Rows window(features_.width());
    window.append(features_.rows(0, frames));
    // The peak so far stands in for that of the whole recording, which may not have come yet.
    peak_ = std::max(peak_, std::ranges::max(window.values));
    audio::limit_range(window.values, peak_,
                       static_cast<float>(model_.settings()["range"].number()));
    window.values.resize(window_frames_ * window.width());
    model_.runner.call(encode_, {window.view(0, window_frames_)});
  }

  // Two timestamps in a row part two segments. Gives how many frames are done with.
  int64_t add_segments(std::span<const Token> tokens, int64_t frames, SpeechResult& result) {
    const auto is_timestamp = [&](Token token) { return decoder_.is_timestamp(token); };
    const auto frame_of = [&](Token token) {
      return decoder_.time_index(token) * frames_per_timestamp_;
    };
    std::optional<int64_t> last_end;
    for (size_t i = 1; i < tokens.size(); ++i) {
      if (!is_timestamp(tokens[i - 1]) || !is_timestamp(tokens[i])) continue;
      last_end = frame_of(tokens[i - 1]);
      add_segment(tokens.first(i), frame_of(tokens[0]), *last_end, result);
      tokens = tokens.subspan(i);
      i = 0;
    }
    const bool is_closed = tokens.size() > 1 && is_timestamp(tokens.back());
    if (last_end && !is_closed) return *last_end;  // the rest is heard again, with what follows it
    add_segment(tokens, last_end ? frame_of(tokens[0]) : 0,
                is_closed ? frame_of(tokens.back()) : frames, result);
    return frames;
  }

  void add_segment(std::span<const Token> tokens, int64_t first, int64_t end,
                   SpeechResult& result) {
    SpeechSegment segment = {.start = seconds_at(first), .end = seconds_at(end)};
    for (const Token token : tokens) {
      if (decoder_.is_text(token)) segment.tokens.push_back(token);
    }
    const std::string text = model_.tokenizer().decode(segment.tokens);
    segment.text = trimmed(text);
    if (segment.text.empty()) return;
    result.text += text;
    result.segments.push_back(std::move(segment));
  }

  double seconds_at(int64_t frame) const {
    const auto sample = (first_frame_ + frame) * static_cast<int64_t>(log_mel_.settings().hop);
    return static_cast<double>(std::min(sample, sample_count_)) / model_.rate;
  }

  SpeechModel& model_;
  WindowDecoder decoder_;
  audio::LogMel log_mel_;
  Rows features_;
  size_t encode_;
  int64_t window_frames_;
  int64_t frames_per_timestamp_;
  bool with_timestamps_;
  int64_t sample_count_ = 0;
  int64_t first_frame_ = 0;  // of `features_`, in the recording
  float peak_ = -INFINITY;
};

}  // namespace

std::unique_ptr<Listener> make_window_transcriber(SpeechModel& model,
                                                  const SpeechOptions& options) {
  return std::make_unique<WindowTranscriber>(model, options);
}

}  // namespace ingot::tasks
