#include <algorithm>

#include "tasks/audio/converter.h"
#include "tasks/common/error.h"
#include "tasks/speech/listener.h"

namespace ingot::tasks {
namespace {

// A push is worked through in blocks, so that what is held does not grow with its size.
constexpr size_t kBlockFrames = size_t{1} << 16;

SpeechOptions checked_options(const ingot_speech_options& given) {
  if (given.task < INGOT_TRANSCRIBE || given.task > INGOT_DIARIZE) {
    stop(INGOT_INVALID_ARGUMENT, "there is no speech task {}", given.task);
  }
  if (given.vad != nullptr && given.task != INGOT_TRANSCRIBE) {
    stop(INGOT_INVALID_ARGUMENT, "only transcription can skip silence");
  }
  SpeechOptions options = {.task = static_cast<ingot_speech_task>(given.task),
                           .rate = given.rate,
                           .channels = given.channels == 0 ? 1 : given.channels,
                           .language = given.language == nullptr ? "" : given.language,
                           .translate = given.translate != 0,
                           .timestamps = given.timestamps != 0};
  if (given.rules != nullptr) options.rules = *given.rules;
  return options;
}

// A result in the C interface's form.
class LentResult {
 public:
  const ingot_speech_update* lend(SpeechResult result) {
    result_ = std::move(result);
    segments_.clear();
    words_.clear();
    for (const SpeechSegment& segment : result_.segments) {
      std::vector<ingot_speech_word>& words = words_.emplace_back();
      for (const SpeechWord& word : segment.words) {
        words.push_back({word.start, word.end, word.text.c_str()});
      }
      segments_.push_back({segment.start, segment.end, segment.speaker, segment.text.c_str(),
                           segment.tokens.data(), segment.tokens.size(), words.data(),
                           words.size()});
    }
    update_ = {
        .text = result_.text.c_str(),
        .language = result_.language.c_str(),
        .segments = segments_.data(),
        .segment_count = segments_.size(),
        .probabilities = result_.probabilities.data(),
        .frame_count = result_.probabilities.size() / std::max<size_t>(result_.speaker_count, 1),
        .speaker_count = result_.speaker_count,
        .frame_seconds = result_.frame_seconds};
    return &update_;
  }

 private:
  SpeechResult result_;
  std::vector<ingot_speech_segment> segments_;
  std::vector<std::vector<ingot_speech_word>> words_;
  ingot_speech_update update_ = {};
};

class Stream {
 public:
  Stream(ingot_model* model, const ingot_speech_options& given)
      : options_(checked_options(given)), model_(model, options_.task) {
    if (options_.rate == 0) options_.rate = model_.rate;
    if (given.vad != nullptr) {
      const int vad_rate = vad_.emplace(given.vad, INGOT_DETECT_SPEECH).rate;
      if (vad_rate != model_.rate) {
        stop(INGOT_INVALID_ARGUMENT, "the models work at different rates, {} and {} Hz",
             model_.rate, vad_rate);
      }
    }
    recording_ = begin();  // which checks the rest of the options
  }

  int model_rate() const { return model_.rate; }
  void reset() { recording_.reset(); }

  const ingot_speech_update* push(const float* samples, size_t frames) {
    std::unique_ptr<Recording> recording = take_recording();
    SpeechResult result = recording->empty_result;
    const size_t channels = options_.channels;
    if (frames == 0) recording->listener->push({}, result);  // which still describes the frames
    for (size_t first = 0; first < frames; first += kBlockFrames) {
      const size_t count = std::min(kBlockFrames, frames - first);
      converted_.clear();
      recording->converter.push({required(samples, "samples") + first * channels, count * channels},
                                converted_);
      recording->listener->push(converted_, result);
      recording->has_audio = true;
    }
    recording->empty_result = {.language = result.language,
                               .speaker_count = result.speaker_count,
                               .frame_seconds = result.frame_seconds};
    recording_ = std::move(recording);
    return lent_.lend(std::move(result));
  }

  const ingot_speech_update* finish() {
    const std::unique_ptr<Recording> recording = take_recording();
    if (!recording->has_audio) stop(INGOT_BAD_INPUT, "the recording holds no audio");
    SpeechResult result = recording->empty_result;
    converted_.clear();
    recording->converter.finish(converted_);
    recording->listener->push(converted_, result);
    recording->listener->finish(result);
    return lent_.lend(std::move(result));
  }

  ingot_tensor features(std::span<const float> samples) {
    audio::LogMel log_mel = model_.log_mel();
    converted_.clear();
    log_mel.push(samples, converted_);
    log_mel.finish(converted_);
    if (converted_.empty())
      stop(INGOT_BAD_INPUT, "{} samples are less than a frame", samples.size());
    if (const Json range = model_.settings()["range"]) {
      audio::limit_range(converted_, std::ranges::max(converted_),
                         static_cast<float>(range.number()));
    } else if (const Json kind = model_.settings()["kind"];
               kind.text() == "ctc" || kind.text() == "transducer") {
      audio::standardize_bands(converted_, log_mel.bands());
    }
    const auto bands = static_cast<int64_t>(log_mel.bands());
    return Tensor::view(converted_.data(), {std::ssize(converted_) / bands, bands}).raw();
  }

 private:
  struct Recording {
    audio::Converter converter;
    std::unique_ptr<Listener> listener;
    SpeechResult empty_result;  // what every update repeats
    bool has_audio = false;
  };

  std::unique_ptr<Recording> begin() {
    audio::Converter converter({options_.rate, options_.channels}, model_.rate);
    std::unique_ptr<Listener> listener = make_listener(model_, options_);
    if (vad_) listener = skip_silence(std::move(listener), *vad_, options_.rules);
    return std::make_unique<Recording>(Recording{std::move(converter), std::move(listener)});
  }

  // It is put back only by a call that succeeds.
  std::unique_ptr<Recording> take_recording() {
    return recording_ ? std::move(recording_) : begin();
  }

  SpeechOptions options_;
  SpeechModel model_;
  std::optional<SpeechModel> vad_;
  std::unique_ptr<Recording> recording_;
  std::vector<float> converted_;
  LentResult lent_;
};

}  // namespace
}  // namespace ingot::tasks

using ingot::tasks::guarded;
using ingot::tasks::required;

struct ingot_speech {
  ingot::tasks::Stream stream;
};

ingot_status ingot_speech_create(ingot_model* model, const ingot_speech_options* options,
                                 ingot_speech** speech) {
  return guarded([&] {
    *required(speech, "speech") = nullptr;
    *speech = new ingot_speech{{model, ingot::tasks::read_options(options)}};
  });
}

void ingot_speech_release(ingot_speech* speech) {
  delete speech;
}

int32_t ingot_speech_model_rate(const ingot_speech* speech) {
  return speech == nullptr ? 0 : speech->stream.model_rate();
}

ingot_status ingot_speech_push(ingot_speech* speech, const float* samples, size_t frames,
                               const ingot_speech_update** update) {
  return guarded([&] {
    *required(update, "update") = nullptr;
    *update = required(speech, "speech")->stream.push(samples, frames);
  });
}

ingot_status ingot_speech_finish(ingot_speech* speech, const ingot_speech_update** update) {
  return guarded([&] {
    *required(update, "update") = nullptr;
    *update = required(speech, "speech")->stream.finish();
  });
}

void ingot_speech_reset(ingot_speech* speech) {
  if (speech != nullptr) speech->stream.reset();
}

ingot_status ingot_speech_features(ingot_speech* speech, const float* samples, size_t count,
                                   ingot_tensor* features) {
  return guarded([&] {
    *required(features, "features") =
        required(speech, "speech")->stream.features({required(samples, "samples"), count});
  });
}
