// Speech from C++. Failures throw ingot::Error.
//
//   ingot::SpeechStream stream(ingot::Model("whisper.ingot"));
//   std::cout << stream.run("talk.wav").text;
#ifndef INGOT_SPEECH_HPP
#define INGOT_SPEECH_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingot/ingot.hpp"
#include "ingot/speech.h"

namespace ingot {
inline namespace v1 {

// See ingot_audio_open.
class AudioFile {
 public:
  explicit AudioFile(const std::string& path, ingot_audio_options options = {}) {
    options.struct_size = sizeof options;
    ingot_audio* audio = nullptr;
    check(ingot_audio_open(path.c_str(), &options, &audio));
    handle_.reset(audio);
  }

  // Replaces `samples` by the next, and gives false at the end.
  bool read(std::vector<float>& samples) {
    const float* data = nullptr;
    size_t count = 0;
    check(ingot_audio_read(handle_.get(), &data, &count));
    samples.assign(data, data + count);
    return count > 0;
  }

 private:
  std::unique_ptr<ingot_audio, void (*)(ingot_audio*)> handle_{nullptr, ingot_audio_release};
};

// See ingot_speech_options.
struct SpeechOptions {
  ingot_speech_task task = INGOT_TRANSCRIBE;
  int rate = 0;
  int channels = 1;
  std::string language;
  bool translate = false;
  bool timestamps = false;
  std::optional<Model> vad;
  ingot_speech_rules rules = {-1, -1, -1, -1};
};

struct SpeechWord {
  double start = 0;
  double end = 0;
  std::string text;
};

struct SpeechSegment {
  double start = 0;
  double end = 0;
  int speaker = -1;
  std::string text;
  std::vector<int32_t> tokens;
  std::vector<SpeechWord> words;
};

// See ingot_speech_update.
struct SpeechResult {
  std::string text;
  std::string language;
  std::vector<SpeechSegment> segments;
  std::vector<float> probabilities;
  size_t speaker_count = 0;
  double frame_seconds = 0;

  void add(const ingot_speech_update& update) {
    text += update.text;
    language = update.language;
    speaker_count = update.speaker_count;
    frame_seconds = update.frame_seconds;
    probabilities.insert(probabilities.end(), update.probabilities,
                         update.probabilities + update.frame_count * speaker_count);
    for (size_t i = 0; i < update.segment_count; ++i) {
      const ingot_speech_segment& raw = update.segments[i];
      segments.push_back({raw.start, raw.end, raw.speaker, raw.text, {}, {}});
      segments.back().tokens.assign(raw.tokens, raw.tokens + raw.token_count);
      for (const auto* word = raw.words; word != raw.words + raw.word_count; ++word) {
        segments.back().words.push_back({word->start, word->end, word->text});
      }
    }
  }
};

// One recording after another, for one thread at a time.
class SpeechStream {
 public:
  explicit SpeechStream(const Model& model, const SpeechOptions& options = {})
      : channels_(options.channels == 0 ? 1 : options.channels) {
    const ingot_speech_options raw = {sizeof raw,
                                      options.task,
                                      options.rate,
                                      options.channels,
                                      options.language.c_str(),
                                      options.translate ? 1 : 0,
                                      options.timestamps ? 1 : 0,
                                      options.vad ? options.vad->raw() : nullptr,
                                      &options.rules};
    ingot_speech* speech = nullptr;
    check(ingot_speech_create(model.raw(), &raw, &speech));
    handle_.reset(speech);
    rate_ = options.rate == 0 ? ingot_speech_model_rate(speech) : options.rate;
  }

  int rate() const { return rate_; }  // of the samples that it takes

  // These give what is new.
  SpeechResult push(const std::vector<float>& interleaved) {
    if (interleaved.size() % channels_ != 0) {
      throw Error(INGOT_BAD_INPUT, "the samples are not a whole number of frames");
    }
    SpeechResult result;
    push_into(result, interleaved);
    return result;
  }
  SpeechResult finish() {
    SpeechResult result;
    finish_into(result);
    return result;
  }
  void reset() { ingot_speech_reset(handle_.get()); }

  // A whole file, as a recording of its own.
  SpeechResult run(const std::string& path) {
    if (channels_ != 1) throw Error(INGOT_INVALID_ARGUMENT, "a file is read as one channel");
    reset();
    AudioFile file(path, {0, rate_, 0, 0, nullptr});
    SpeechResult result;
    for (std::vector<float> samples; file.read(samples);) push_into(result, samples);
    finish_into(result);
    return result;
  }

 private:
  void push_into(SpeechResult& result, const std::vector<float>& interleaved) {
    const ingot_speech_update* update = nullptr;
    const size_t frames = interleaved.size() / channels_;
    check(ingot_speech_push(handle_.get(), interleaved.data(), frames, &update));
    result.add(*update);
  }
  void finish_into(SpeechResult& result) {
    const ingot_speech_update* update = nullptr;
    check(ingot_speech_finish(handle_.get(), &update));
    result.add(*update);
  }

  size_t channels_;
  int rate_ = 0;
  std::unique_ptr<ingot_speech, void (*)(ingot_speech*)> handle_{nullptr, ingot_speech_release};
};

}  // namespace v1
}  // namespace ingot

#endif  // INGOT_SPEECH_HPP
