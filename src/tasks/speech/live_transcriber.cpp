// Transcribes as the audio arrives. Each step of audio gives one token, a fixed delay behind it,
// and most tokens are padding. The model's caches are rings, so a stream may go on for ever.
#include <algorithm>

#include "tasks/common/scores.h"
#include "tasks/speech/listener.h"
#include "tasks/speech/transcript.h"

namespace ingot::tasks {
namespace {

class LiveTranscriber final : public Listener {
 public:
  explicit LiveTranscriber(SpeechModel& model)
      : model_(model),
        runner_(model.runner),
        log_mel_(model.log_mel()),
        features_(log_mel_.bands()),
        transcript_(model.tokenizer()),
        decode_(runner_.method("decode")),
        step_frames_(runner_.input_info(runner_.method("encode"), 0).max_shape[0]),
        step_samples_(step_frames_ * static_cast<int64_t>(log_mel_.settings().hop)),
        prompt_(model.settings()["prompt"].integers()),
        end_of_text_(model.count("end_of_text", 0)),
        padding_(model.count("padding", 0)),
        steps_before_(model.count("steps_before", 0)),
        delay_(model.count("delay", 0)) {
    runner_.reset();
    add_silence(steps_before_ * step_samples_);
  }

  void push(std::span<const float> samples, SpeechResult& result) override {
    sample_count_ += std::ssize(samples);
    log_mel_.push(samples, features_.values);
    advance(result);
  }

  void finish(SpeechResult& result) override {
    const int64_t to_whole_step = (step_samples_ - sample_count_ % step_samples_) % step_samples_;
    add_silence(to_whole_step + model_.count("steps_after", 0) * step_samples_);
    advance(result);
    transcript_.finish(result);
  }

 private:
  void add_silence(int64_t samples) {
    log_mel_.push(std::vector<float>(samples), features_.values);
  }

  void advance(SpeechResult& result) {
    // Audio that has piled up is encoded many steps at once, for one reading of the weights.
    for (const char* name : {"encode_block", "encode"}) {
      const size_t encode = runner_.method(name);
      const int64_t frames = runner_.input_info(encode, 0).max_shape[0];
      for (; frames > 0 && features_.count() >= frames; features_.drop(frames)) {
        const Tensor encoded = runner_.call(encode, {features_.view(0, frames)})[0];
        Rows steps(encoded.shape().back());
        steps.values = runner_.read<float>(encoded);
        for (int64_t i = 0; i < steps.count(); ++i) decode(steps.view(i, 1), result);
      }
    }
  }

  void decode(const Tensor& audio, SpeechResult& result) {
    if (position_ < std::ssize(prompt_)) token_ = prompt_[position_];
    const Tensor best = runner_.call(decode_, {audio, Tensor::view(&token_, {1})})[0];
    if (++position_ < std::ssize(prompt_)) return;
    token_ = checked_choice(runner_.read<int64_t>(best).at(0));
    if (token_ == end_of_text_) token_ = padding_;  // only the audio's end ends a stream

    const int64_t step = position_ - 1 - steps_before_ - delay_;
    const auto seconds = [&](int64_t steps) {
      return static_cast<double>(std::clamp<int64_t>(steps * step_samples_, 0, sample_count_)) /
             model_.rate;
    };
    transcript_.add(static_cast<Token>(token_), seconds(step), seconds(step + 1), result);
    transcript_.wait_until(seconds(step + 1), result);
  }

  SpeechModel& model_;
  Runner& runner_;
  audio::LogMel log_mel_;
  Rows features_;
  Transcript transcript_;
  size_t decode_;
  int64_t step_frames_;
  int64_t step_samples_;
  std::vector<int64_t> prompt_;
  int64_t end_of_text_;
  int64_t padding_;
  int64_t steps_before_;  // of silence
  int64_t delay_;
  int64_t sample_count_ = 0;
  int64_t position_ = 0;
  int64_t token_ = 0;
};

}  // namespace

std::unique_ptr<Listener> make_live_transcriber(SpeechModel& model) {
  return std::make_unique<LiveTranscriber>(model);
}

}  // namespace ingot::tasks
