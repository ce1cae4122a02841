// What works through one recording. The file's "kind" says which; none knows an architecture.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/speech.hpp"
#include "tasks/audio/log_mel.h"
#include "tasks/common/runner.h"
#include "tasks/text/tokenizer.h"

namespace ingot::tasks {

// What lasts from one recording to the next.
struct SpeechModel {
  SpeechModel(ingot_model* model, ingot_speech_task task);

  const Json& settings() const { return runner.settings(); }
  int64_t count(const char* name, int64_t least = 1) const {
    return settings()[name].integer_in(least, INT32_MAX);
  }

  Runner runner;
  int rate;
  // These throw where the model has none.
  audio::LogMel log_mel() const;
  const Tokenizer& tokenizer() const;

 private:
  std::optional<audio::LogMel> log_mel_;
  std::optional<Tokenizer> tokenizer_;
};

class Listener {
 public:
  virtual ~Listener() = default;

  // One channel, at the model's rate. Both add to `result`.
  virtual void push(std::span<const float> samples, SpeechResult& result) = 0;
  virtual void finish(SpeechResult& result) = 0;
};

// `model` must outlive each of these, and serve one at a time.
std::unique_ptr<Listener> make_listener(SpeechModel& model, const SpeechOptions& options);

// An encoder of fixed windows, and a decoder that attends to it, as in Whisper.
std::unique_ptr<Listener> make_window_transcriber(SpeechModel& model, const SpeechOptions& options);
// An encoder of whole utterances, whose frames give tokens by CTC or through a transducer.
std::unique_ptr<Listener> make_frame_transcriber(SpeechModel& model);
// A causal encoder and a decoder that gives one token for each step of audio.
std::unique_ptr<Listener> make_live_transcriber(SpeechModel& model);
std::unique_ptr<Listener> make_detector(SpeechModel& model, const ingot_speech_rules& rules);
std::unique_ptr<Listener> make_diarizer(SpeechModel& model, const ingot_speech_rules& rules);
// Passes on to `transcriber` only what is near speech, and restores the times in its results.
std::unique_ptr<Listener> skip_silence(std::unique_ptr<Listener> transcriber, SpeechModel& vad,
                                       const ingot_speech_rules& rules);

// Rows of floats, of which the oldest are dropped once used.
class Rows {
 public:
  explicit Rows(size_t width) : width_(static_cast<int64_t>(width)) {}

  int64_t width() const { return width_; }
  int64_t count() const { return std::ssize(values) / width_; }
  std::span<const float> rows(int64_t first, int64_t count) const;
  Tensor view(int64_t first, int64_t count) const {
    return Tensor::view(rows(first, count).data(), {count, width_});
  }

  void append(std::span<const float> rows) {
    values.insert(values.end(), rows.begin(), rows.end());
  }
  void drop(int64_t count) { values.erase(values.begin(), values.begin() + rows(0, count).size()); }

  std::vector<float> values;

 private:
  int64_t width_;
};

}  // namespace ingot::tasks
