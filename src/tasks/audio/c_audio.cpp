#include "ingot/speech.h"
#include "tasks/audio/converter.h"
#include "tasks/common/error.h"

using ingot::tasks::guarded;
using ingot::tasks::required;

struct ingot_audio {
  std::unique_ptr<ingot::audio::Reader> reader;  // null at the end
  ingot::audio::Converter converter;
  std::vector<float> block;
  std::vector<float> samples;
};

namespace {

std::optional<ingot::audio::RawFormat> raw_format(const ingot_audio_options& options) {
  if (options.raw_rate == 0 && options.raw_channels == 0 && options.raw_encoding == nullptr) {
    return std::nullopt;
  }
  ingot::audio::RawFormat raw;
  if (options.raw_rate != 0) raw.format.rate = options.raw_rate;
  if (options.raw_channels != 0) raw.format.channels = options.raw_channels;
  if (options.raw_encoding != nullptr) raw.encoding = options.raw_encoding;
  return raw;
}

}  // namespace

ingot_status ingot_audio_open(const char* path, const ingot_audio_options* options,
                              ingot_audio** audio) {
  return guarded([&] {
    *required(audio, "audio") = nullptr;
    const ingot_audio_options given = ingot::tasks::read_options(options);
    auto reader = ingot::audio::open_recording(required(path, "path"), raw_format(given));
    ingot::audio::Converter converter(reader->format(), given.rate == 0 ? 16000 : given.rate);
    *audio = new ingot_audio{std::move(reader), std::move(converter)};
  });
}

ingot_status ingot_audio_read(ingot_audio* audio, const float** samples, size_t* count) {
  return guarded([&] {
    *required(samples, "samples") = nullptr;
    *required(count, "count") = 0;
    required(audio, "audio")->samples.clear();
    while (audio->reader && audio->samples.empty()) {
      if (audio->reader->read(audio->block)) {
        audio->converter.push(audio->block, audio->samples);
      } else {
        audio->converter.finish(audio->samples);
        audio->reader.reset();
      }
    }
    *samples = audio->samples.data();
    *count = audio->samples.size();
  });
}

void ingot_audio_release(ingot_audio* audio) {
  delete audio;
}
